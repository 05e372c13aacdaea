import { NodeRole, NodeSpec } from '../../core/engine/node.ts';
import type { NodeReply } from '../../core/engine/replies.ts';
import { caseless } from '../../core/engine/scalars.ts';
import { ExcuseRequest } from '../../core/protocol/excuse.ts';
import type { Cluster } from '../cluster/records.ts';
import { readStrictBody } from '../http/body.ts';
import { failedPrecondition, invalid, notFound } from '../http/errors.ts';
import { checkLabels } from '../http/labels.ts';
import { checkVersion, Filters, flagOf } from '../http/query.ts';
import { type Call, commonRoute, type Route, route } from '../http/route.ts';
import { metaOf, NO_TLS_INFO } from '../http/views.ts';
import { retrying, type Stored } from '../store/store.ts';
import type { NodesContext } from './context.ts';
import { admitNode } from './find.ts';
import { changeNode, commitNodes } from './node-changes.ts';
import type { Node } from './records.ts';
import { nodes } from './records.ts';

const FILTERS = ['id', 'name', 'label', 'node.label', 'role', 'membership'] as const;

const GivenSpec = NodeSpec.extend({
  Role: caseless.pipe(NodeRole),
  Availability: caseless.pipe(NodeSpec.shape.Availability),
});

/** A manager holds no state, so nobody leads. */
function managerStatus(reachable: boolean, address: string): NodeReply['ManagerStatus'] {
  return { Leader: false, Reachability: reachable ? 'reachable' : 'unreachable', Addr: address };
}

/** Clients split this into a host and a port, so it has Swarm's, though nothing listens there. */
export function managerAddress({ address }: Node): string {
  return `${address.includes(':') ? `[${address}]` : address}:2377`;
}

/** The `docker` command shows only Swarm's fields of a description, so what the node cannot do is said here too. */
function troubleOf({ engineTrouble, description: { Networking, CSIInfo = [] } }: Node): string | undefined {
  const plugins = CSIInfo.map(({ PluginName, Error: error }) => error && `CSI plugin ${PluginName}: ${error}`);
  return [engineTrouble, Networking?.Missing, ...plugins].filter(Boolean).join('; ') || undefined;
}

function nodeView(node: Node): NodeReply {
  const { spec, description, status, address } = node;
  return {
    ...metaOf(node),
    SwarmID: node.swarmId,
    Spec: spec,
    Description: { ...description, TLSInfo: NO_TLS_INFO },
    Status: { State: status.state, Message: status.message ?? troubleOf(node), Addr: address },
    ManagerStatus: spec.Role === 'manager' ? managerStatus(status.state === 'ready', managerAddress(node)) : undefined,
  };
}

/** The CLI's `self` in a cluster with no manager. It can be inspected, and is not listed. */
function controlPlaneView(cluster: Cluster, host: string): NodeReply {
  return {
    ...metaOf(cluster),
    Spec: { Labels: {}, Role: 'manager', Availability: 'drain' },
    Description: { Hostname: 'starling', Platform: {}, Resources: {}, Engine: {}, TLSInfo: NO_TLS_INFO },
    Status: { State: 'ready' },
    ManagerStatus: managerStatus(true, host),
  };
}

export function nodeRoutes(context: NodesContext): Route[] {
  const { store, fleet, cluster } = context;

  const stored = async (c: Call<'/:id'>): Promise<Stored<Node>> => {
    const reference = c.req.param('id');
    const node = await store.get(nodes.at((await admitNode(context, c.var, reference)).id));
    if (!node) throw notFound('node', reference);
    return node;
  };

  return [
    commonRoute('GET', '/nodes', 'node.read', async (c) => {
      const filters = new Filters(c.req.query('filters'), FILTERS);
      filters.restrict('role', NodeRole.options);
      filters.restrict('membership', ['accepted', 'pending']);
      const matching = [...(await fleet.nodes()).values()].filter(
        ({ id, spec, description }) =>
          filters.begins('id', id) &&
          filters.begins('name', description.Hostname) &&
          filters.labelled('label', description.Engine.Labels) &&
          filters.labelled('node.label', spec.Labels) &&
          filters.equals('role', spec.Role) &&
          filters.equals('membership', 'accepted'),
      );
      return c.json(matching.map(nodeView));
    }),
    commonRoute('GET', '/nodes/:id', 'node.read', async (c) => {
      const record = await cluster.recent();
      if (c.req.param('id') === record.id) return c.json(controlPlaneView(record, new URL(c.req.url).host));
      return c.json(nodeView(await admitNode(context, c.var, c.req.param('id'))));
    }),
    route('POST', '/nodes/:id/update', 'node.update', async (c) => {
      const spec = await readStrictBody(c.req, GivenSpec);
      checkLabels(spec.Labels);
      if ((spec.Name?.length ?? 0) > 255) throw invalid('name must be 255 characters or fewer');
      await retrying(context, async () => {
        const before = await stored(c);
        checkVersion(c.req, 'node', before.value);
        // The CLI sends the whole spec back, so an edit of a label still says `pause`.
        const drain = spec.Availability === 'pause' ? before.value.drain : undefined;
        await commitNodes(context, [{ before, after: { ...before.value, spec, drain } }]);
      });
      return c.body(null, 200);
    }),
    route('POST', '/starling/nodes/:id/excuse', 'node.update', async (c) => {
      const { Seconds } = await readStrictBody(c.req, ExcuseRequest);
      const { id } = await admitNode(context, c.var, c.req.param('id'));
      const excusedUntil = Seconds > 0 ? context.clock.now() + Seconds * 1000 : undefined;
      await changeNode(context, id, (node) => ({ ...node, excusedUntil }));
      return c.body(null, 200);
    }),
    route('DELETE', '/nodes/:id', 'node.remove', async (c) => {
      await retrying(context, async () => {
        const before = await stored(c);
        if (before.value.status.state === 'ready' && !flagOf(c.req, 'force')) {
          throw failedPrecondition(`node ${before.value.id} is not down and can't be removed`);
        }
        await commitNodes(context, [{ before, after: undefined }]);
      });
      return c.body(null, 200);
    }),
  ];
}
