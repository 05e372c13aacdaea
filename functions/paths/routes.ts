import type { LastCheck } from '../../core/protocol/network-check.ts';
import { HOST_NETWORK_ID } from '../../core/protocol/networks.ts';
import { badRequest } from '../http/errors.ts';
import { objectRoute, type Route } from '../http/route.ts';
import type { NetworksContext } from '../networks/context.ts';
import { findNetwork } from '../networks/find.ts';
import type { RequestsContext } from '../requests/context.ts';
import { checkNetwork } from './check.ts';
import { lastChecks } from './records.ts';

const PATH = '/starling/networks/:id/check';

/** A check changes nothing and its cost is bounded, so whoever may read a network may run one. */
export function pathRoutes(context: NetworksContext & RequestsContext): Route[] {
  return [
    objectRoute('POST', PATH, 'network.read', async (c) => {
      const network = await findNetwork(context, c.req.param('id'), c.var);
      if (network.id === HOST_NETWORK_ID) throw badRequest('host is not an overlay, so it has no paths to check');
      return c.json(await checkNetwork(context, network));
    }),
    objectRoute('GET', PATH, 'network.read', async (c) => {
      const { id } = await findNetwork(context, c.req.param('id'), c.var);
      return c.json({ Check: (await context.auxiliary.get(lastChecks.at(id)))?.value } satisfies LastCheck);
    }),
  ];
}
