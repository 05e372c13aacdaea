import { CLIENT_ENDS } from '../../../core/protocol/tunnel/messages.ts';
import { agentRoute, commonRoute, type Route } from '../../http/route.ts';
import { ownerOf } from './open.ts';
import type { TunnelsContext } from './tunnels.ts';

/** Where the two ends come. Each kind has a route of its own that opens a tunnel, under its own action. */
export function tunnelRoutes(context: TunnelsContext): Route[] {
  const { tunnels } = context;
  return [
    agentRoute('POST', '/tunnels/:id{[0-9a-z]{25}}', 'agent.report', (c, nodeId) =>
      tunnels.serve(context, { id: c.req.param('id'), side: 'node', owner: nodeId }, c),
    ),
    commonRoute('POST', `${CLIENT_ENDS}/:id{[0-9a-z]{25}}`, 'tunnel.use', (c) =>
      tunnels.serve(context, { id: c.req.param('id'), side: 'client', owner: ownerOf(c) }, c),
    ),
  ];
}
