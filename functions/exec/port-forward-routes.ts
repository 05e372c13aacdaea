import {
  PORT_FORWARD_API,
  PORT_FORWARD_TUNNEL,
  type PortForwardParams,
  PortForwardRequest,
} from '../../core/protocol/tunnel/port-forward.ts';
import { confineEntry } from '../confinement/confine.ts';
import { readStrictBody } from '../http/body.ts';
import { objectRoute, type Route } from '../http/route.ts';
import { openTunnel } from '../requests/tunnels/open.ts';
import type { TunnelsContext } from '../requests/tunnels/tunnels.ts';
import type { ServicesContext } from '../services/context.ts';
import { retrying } from '../store/store.ts';
import { chooseTarget } from './targets.ts';

export function portForwardRoutes(context: ServicesContext & TunnelsContext): Route[] {
  return [
    objectRoute('POST', PORT_FORWARD_API, 'task.forward', async (c) => {
      const { Target, Port } = await readStrictBody(c.req, PortForwardRequest);
      const { id, name, nodeId } = (await retrying(context, () => chooseTarget(context, c.var, Target))).target;
      await confineEntry(context, c, [id]);
      const params: PortForwardParams = { taskId: id, port: Port };
      return c.json({ ...(await openTunnel(context, c, { nodeId, kind: PORT_FORWARD_TUNNEL, params })), Task: name });
    }),
  ];
}
