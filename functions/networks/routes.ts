import type { NetworkCreated } from '../../core/engine/replies.ts';
import { HOST_NETWORK_ID } from '../../core/protocol/networks.ts';
import { randomId } from '../../core/util/ids.ts';
import { scopeOf } from '../access/scope.ts';
import { readStrictBody } from '../http/body.ts';
import type { Confinement } from '../http/confinement.ts';
import { ApiError, alreadyExists, notFound, unimplemented } from '../http/errors.ts';
import { flagOf } from '../http/query.ts';
import { listRoute, objectRoute, type Route, route } from '../http/route.ts';
import type { Access } from '../http/subject.ts';
import { timeOf } from '../http/views.ts';
import { nameKey } from '../store/names.ts';
import { Conflict, retrying } from '../store/store.ts';
import { givenAddressing, NetworkRequest, specOf, warningsOf } from './check-network.ts';
import type { NetworksContext } from './context.ts';
import { refreshDirectory, rotateKeys } from './directory.ts';
import { listFilter, pruneFilter } from './filters.ts';
import { findNetwork, listNetworks, networkSubject, predefinedNetworks, type ShownNetwork } from './find.ts';
import { type Addressing, type NetworkedService, type NetworkSpec, networks } from './records.ts';
import { addNetwork, forgoIngress, readRegistry, retireNetwork } from './registry.ts';
import { membersView, networkView } from './view.ts';

type ServicesSeen = (access: Access) => Promise<NetworkedService[]>;

export function networkRoutes(context: NetworksContext, servicesSeen: ServicesSeen, confine: Confinement): Route[] {
  const seen = async ({ sees }: Access): Promise<ShownNetwork[]> =>
    (await listNetworks(context)).filter((network) => sees(networkSubject(network)));

  return [
    listRoute('GET', '/networks', 'network.read', async (c) => {
      const matches = listFilter(c.req.query('filters'));
      return c.json((await seen(c.var)).filter(matches).map(networkView));
    }),
    objectRoute('POST', '/networks/create', 'network.create', async (c) => {
      const request = await readStrictBody(c.req, NetworkRequest);
      const [spec, addressing] = [specOf(request), givenAddressing(request)];
      c.var.admit(networkSubject(spec));
      await confine.object(c, 'network', request);
      const id = await retrying(context, () => create(context, spec, addressing));
      // Nodes must be able to fetch keys by the time that a task names the network.
      if (spec.encrypted) await retrying(context, () => refreshDirectory(context));
      return c.json({ Id: id, Warning: warningsOf(request).join('; ') } satisfies NetworkCreated, 201);
    }),
    listRoute('POST', '/networks/prune', 'network.remove', async (c) => {
      const matches = pruneFilter(c.req.query('filters'), context.clock.now());
      const deleted: string[] = [];
      for (const { id, name } of (await seen(c.var)).filter(matches)) {
        if (await retrying(context, () => removeIfUnused(context, c.var, id))) deleted.push(name);
      }
      return c.json({ NetworksDeleted: deleted });
    }),
    objectRoute('GET', '/networks/:id', 'network.read', async (c) => {
      const network = await findNetwork(context, c.req.param('id'), c.var);
      if ((c.req.query('scope') || 'swarm') !== 'swarm') throw notFound('network', c.req.param('id'));
      if (!flagOf(c.req, 'verbose')) return c.json(networkView(network));
      const only = scopeOf(c.var.principal) && (await servicesSeen(c.var));
      return c.json({ ...networkView(network), ...(await membersView(context, network.id, only)) });
    }),
    objectRoute('DELETE', '/networks/:id', 'network.remove', async (c) => {
      await retrying(context, async () => remove(context, await findNetwork(context, c.req.param('id'), c.var)));
      return c.body(null, 204);
    }),
    route('POST', '/networks/:id/:action{connect|disconnect}', 'network.update', () => {
      throw unimplemented("a container belongs to a node's own engine; run this command on that node");
    }),
    route('POST', '/starling/network-keys/rotate', 'cluster.update', async (c) =>
      c.json({ EffectiveAt: timeOf(await retrying(context, () => rotateKeys(context))) }),
    ),
  ];
}

async function create(
  context: NetworksContext,
  spec: NetworkSpec,
  addressing: Addressing | undefined,
): Promise<string> {
  const { store, random } = context;
  const isPredefined = (await predefinedNetworks(context)).some(({ name }) => name === spec.name.toLowerCase());
  if (isPredefined || (await store.get(nameKey('network', spec.name)))) {
    throw new ApiError(409, `network with name ${spec.name} already exists`);
  }
  if (spec.ingress && (await readRegistry(store)).ingress !== null) {
    throw alreadyExists('an ingress network is already present; remove it first');
  }
  return (await addNetwork(context, { ...spec, id: randomId(random) }, addressing)).id;
}

async function remove(context: NetworksContext, { id, subnet }: ShownNetwork): Promise<void> {
  if (id === HOST_NETWORK_ID) throw new ApiError(403, 'host is a pre-defined network and cannot be removed');
  if (subnet === undefined) return forgoIngress(context);
  const stored = await context.store.get(networks.at(id));
  if (!stored || stored.value.removed) throw new Conflict();
  await retireNetwork(context, stored);
}

async function removeIfUnused(context: NetworksContext, { admit }: Access, id: string): Promise<boolean> {
  const stored = await context.store.get(networks.at(id));
  if (!stored || stored.value.removed || stored.value.users > 0) return false;
  admit(networkSubject(stored.value));
  await retireNetwork(context, stored);
  return true;
}
