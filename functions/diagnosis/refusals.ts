import { compileConstraints } from '../../core/engine/constraints.ts';
import type { Problem } from '../../core/protocol/diagnosis.ts';
import { groupBy, unique } from '../../core/util/collections.ts';
import { formatBytes, formatCpus } from '../../core/util/units.ts';
import { capacityOf, fits } from '../nodes/claims.ts';
import { type Demand, grantResources, type Host } from '../scheduler/demand.ts';
import { type FilterName, refusalOf } from '../scheduler/filters.ts';

const REASONS_GIVEN = 10;
const NODES_NAMED = 5;

interface Refusal {
  /** The same for nodes that refuse alike. */
  key: string;
  reason(alike: Host[]): string;
  filter: FilterName;
}

const FIXES: Record<FilterName, string> = {
  availability: 'Bring a node back, or run `docker node update --availability active NODE`.',
  engine: 'Start Docker on those nodes.',
  resources: 'Reserve less with `docker service update`, scale another service down, or add a node.',
  plugin: 'Install the plugin on a node.',
  constraint: 'Label a node with `docker node update --label-add`, or use `docker service update --constraint-rm`.',
  platform: 'Use an image that is built for the nodes, or add a node that suits it.',
  image: 'Run `starling push` again, from a machine that has the image.',
  runtime: 'Restart the agent with --experimental.',
  policy: "Allow it in a node's configuration file, or take it out of the service.",
  overlay: 'Run `starling-agent check` on those nodes, and install what it names.',
  encryption: 'Run `starling-agent check` on those nodes, and install what it names.',
  port: 'Publish another port, publish it through the routing mesh, or add a node.',
  socket: 'Upgrade starling-agent on a node that the service may run on.',
  ingress: 'Upgrade starling-agent on a node that the service may run on.',
  'max-replicas': 'Raise --replicas-max-per-node, or add a node.',
  volume: 'See `docker volume ls --cluster` for who has the volume, and where it can be reached.',
};

const plain = (reason: string, name: FilterName): Refusal => ({ key: reason, reason: () => reason, filter: name });

/** The scheduler's verdict on each node, in more words than a task's error has room for. */
export function explainRefusals(
  hosts: Host[],
  demand: Demand,
  ownFixes: Partial<typeof FIXES> = {},
): Pick<Problem, 'Refusals' | 'Fix'> {
  const constraints = (demand.revision.template.Placement?.Constraints ?? []).map((text) => ({
    text,
    isMet: compileConstraints([text]),
  }));
  const refused = hosts.flatMap((host) => {
    // A node that a constraint rules out would not help, whatever else was put right there.
    const unmet = constraints.find(({ isMet }) => !isMet(host.node));
    const refusal = unmet ? plain(`the constraint ${unmet.text} is not met`, 'constraint') : refusalBy(host, demand);
    return refusal ? { host, refusal } : [];
  });
  const reasons = [...groupBy(refused, ({ refusal }) => refusal.key).values()]
    .flatMap((alike) => (alike[0] ? { refusal: alike[0].refusal, alike: alike.map(({ host }) => host) } : []))
    .sort((a, b) => b.alike.length - a.alike.length || a.refusal.key.localeCompare(b.refusal.key))
    .slice(0, REASONS_GIVEN);
  const fixOf = { ...FIXES, ...ownFixes };
  const fixes = unique(reasons.map(({ refusal }) => fixOf[refusal.filter]));
  return {
    Refusals: reasons.map(({ refusal, alike }) => ({
      Reason: refusal.reason(alike),
      Count: alike.length,
      Nodes: alike
        .map(({ node }) => node.description.Hostname)
        .sort()
        .slice(0, NODES_NAMED),
    })),
    Fix:
      (fixes.length > 1 ? fixes.filter((fix) => fix !== fixOf.constraint) : fixes).join(' ') ||
      (hosts.length === 0 ? 'Add a node: `starling join-command` prints how.' : 'Wait: a node has room for it now.'),
  };
}

function refusalBy(host: Host, demand: Demand): Refusal | undefined {
  const filter = refusalOf(host, demand);
  const { node, ledger } = host;
  if (!filter) return undefined;
  switch (filter.name) {
    case 'availability': {
      const { status, spec } = node;
      const state = status.state === 'ready' ? `availability is ${spec.Availability}` : `state is ${status.state}`;
      return plain(`the node's ${state}`, filter.name);
    }
    case 'resources':
      return shortage(host, demand);
    case 'plugin':
      return plain(
        `a plugin is missing: the task needs ${demand.plugins.map(({ name }) => name).join(' and ')}`,
        filter.name,
      );
    case 'platform': {
      const { OS, Architecture } = node.description.Platform;
      return plain(`the image is not built for ${OS}/${Architecture}`, filter.name);
    }
    case 'port': {
      const taken = Object.keys(demand.ports).find((key) => !fits(node, ledger.reserved, { [key]: 1 }));
      const [, protocol, port] = taken?.split('/') ?? [];
      return plain(`another task has the host's port ${port}/${protocol}`, filter.name);
    }
    case 'max-replicas':
      return plain(`the limit of ${demand.maxReplicas} per node is reached`, filter.name);
    default:
      return plain(filter.explain('the node', [host], demand), filter.name);
  }
}

function shortage(host: Host, demand: Demand): Refusal {
  const { node, ledger } = host;
  const [key, wanted = 0] =
    Object.entries(demand.resources).find(([each, amount]) => !fits(node, ledger.reserved, { [each]: amount })) ?? [];
  if (key === 'cpu' || key === 'memory') {
    const [noun, format] = key === 'cpu' ? (['CPU', formatCpus] as const) : (['memory', formatBytes] as const);
    const free = (each: Host): number => (capacityOf(each.node)[key] ?? 0) - (each.ledger.reserved[key] ?? 0);
    const reason = (alike: Host[]): string =>
      `too little ${noun}: the task reserves ${format(wanted)}, and at most ${format(Math.max(0, ...alike.map(free)))} is unreserved`;
    return { key, reason, filter: 'resources' };
  }
  if (key) return plain(`${key.split('/').slice(1).map(decodeURIComponent).join('=')} is not free`, 'resources');
  const lacking = demand.generic.filter((each) => !grantResources(host, { ...demand, generic: [each] }));
  const asked = (lacking.length > 0 ? lacking : demand.generic).map(({ kind, count }) => `${kind}=${count}`);
  return plain(`too few are free of the generic resource ${asked.join(' and ')}`, 'resources');
}
