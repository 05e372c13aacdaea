import { policyRefusal } from '../../core/driver/policy.ts';
import type { Platform } from '../../core/engine/scalars.ts';
import { hasFeature, LOCAL_INGRESS, READ_ONLY_SOCKET } from '../../core/protocol/features.ts';
import { hasReadOnlySocket } from '../../core/protocol/socket.ts';
import { groupBy } from '../../core/util/collections.ts';
import { fits } from '../nodes/claims.ts';
import { hasImage } from '../nodes/pushes.ts';
import type { Node } from '../nodes/records.ts';
import { heirsKey } from '../tasks/ledger-entries.ts';
import { grantVolumes } from '../volumes/choose.ts';
import { type Demand, grantResources, type Host } from './demand.ts';

export type FilterName =
  | 'availability'
  | 'engine'
  | 'resources'
  | 'plugin'
  | 'constraint'
  | 'platform'
  | 'image'
  | 'runtime'
  | 'socket'
  | 'policy'
  | 'overlay'
  | 'encryption'
  | 'ingress'
  | 'port'
  | 'max-replicas'
  | 'volume';

export interface Filter {
  name: FilterName;
  passes(host: Host, demand: Demand): boolean;
  /** `nodes` is "1 node" or "N nodes", and counts the hosts that were `refused`. */
  explain(nodes: string, refused: Iterable<Host>, demand: Demand): string;
}

/** In order: a node is counted against the first that it fails. */
const FILTERS: Filter[] = [
  {
    name: 'availability',
    passes: ({ node }) => isInService(node),
    explain: (nodes) => `${nodes} not available for new tasks`,
  },
  {
    name: 'engine',
    passes: ({ node }) => isSchedulable(node),
    explain: (nodes) => `Docker engine unreachable on ${nodes}`,
  },
  {
    name: 'resources',
    passes: (host, demand) => grantResources(host, demand) !== undefined,
    explain: (nodes) => `insufficient resources on ${nodes}`,
  },
  {
    name: 'plugin',
    passes: ({ node }, { plugins }) => plugins.every(({ type, name }) => hasPlugin(node, type, name)),
    explain: (nodes) => `missing plugin on ${nodes}`,
  },
  {
    name: 'constraint',
    passes: ({ node }, { meetsConstraints }) => meetsConstraints(node),
    explain: (nodes) => `scheduling constraints not satisfied on ${nodes}`,
  },
  {
    name: 'platform',
    passes: ({ node }, { platforms }) =>
      platforms.length === 0 || platforms.some((platform) => runsOn(platform, node.description.Platform)),
    explain: (nodes) => `unsupported platform on ${nodes}`,
  },
  {
    name: 'image',
    passes: ({ node, pushed }, { imageName = '' }) =>
      !pushed.has(imageName) || hasImage(node, imageName, pushed.get(imageName)),
    explain: (nodes, _, { imageName }) =>
      `pushed image missing or out of date on ${nodes}: run starling push ${imageName}`,
  },
  {
    name: 'runtime',
    passes: ({ node }, { revision }) =>
      revision.template.Runtime !== 'plugin' || node.description.Experimental === true,
    explain: (nodes) => `the plugin runtime needs starling-agent --experimental on ${nodes}`,
  },
  {
    name: 'socket',
    passes: ({ node }, { revision }) =>
      !hasReadOnlySocket(revision.serviceLabels) || hasFeature(node.description, READ_ONLY_SOCKET),
    explain: (nodes) => `a read-only socket needs a newer starling-agent on ${nodes}`,
  },
  {
    name: 'policy',
    passes: (host, demand) => refusalByPolicy(host, demand) === undefined,
    explain: (nodes, refused, demand) => `refused by the policy of ${nodes}: ${mildestRefusal([...refused], demand)}`,
  },
  {
    name: 'overlay',
    passes: ({ node }, { revision }) => !revision.networks?.length || node.description.Networking?.Overlay === true,
    explain: (nodes, refused) => `overlay networks unavailable on ${nodes}${whatIsMissing([...refused])}`,
  },
  {
    name: 'encryption',
    passes: ({ node }, { revision }) =>
      !revision.networks?.some(({ encrypted }) => encrypted) || node.description.Networking?.Encryption === true,
    explain: (nodes, refused) => `network encryption unavailable on ${nodes}${whatIsMissing([...refused])}`,
  },
  {
    name: 'ingress',
    passes: ({ node }, { hasLocalPorts }) => !hasLocalPorts || hasFeature(node.description, LOCAL_INGRESS),
    explain: (nodes) => `starling.ingress=local needs a newer starling-agent on ${nodes}`,
  },
  {
    name: 'port',
    passes: ({ node, ledger }, { ports }) => fits(node, ledger.reserved, ports),
    explain: (nodes) => `host-mode port already in use on ${nodes}`,
  },
  {
    name: 'max-replicas',
    // An heir's predecessor may have ended already, and left its place to it.
    passes: ({ ledger: { active } }, { handle, maxReplicas }) =>
      maxReplicas === Number.POSITIVE_INFINITY || (active[handle] ?? 0) + (active[heirsKey(handle)] ?? 0) < maxReplicas,
    explain: () => 'max replicas per node limit exceed',
  },
  {
    name: 'volume',
    passes: ({ node, ledger, volumes }, { mounts }) =>
      mounts.length === 0 || grantVolumes(mounts, volumes, node, ledger) !== undefined,
    explain: (nodes) => `cannot fulfill requested CSI volume mounts on ${nodes}`,
  },
];

function isInService(node: Node): boolean {
  return node.status.state === 'ready' && node.spec.Availability === 'active';
}

export function isSchedulable(node: Node): boolean {
  return isInService(node) && node.engineTrouble === undefined;
}

export function refusalOf(host: Host, demand: Demand): Filter | undefined {
  return FILTERS.find((filter) => !filter.passes(host, demand));
}

export function whyNoHost(hosts: Host[], demand: Demand): string {
  const byFilter = groupBy(hosts, (host) => refusalOf(host, demand));
  return explainRefusals(new Map(FILTERS.map((filter) => [filter, new Set(byFilter.get(filter))])), demand);
}

/** The commonest refusal comes first. */
export function explainRefusals(byFilter: ReadonlyMap<Filter, ReadonlySet<Host>>, demand: Demand): string {
  return FILTERS.map((filter) => ({ filter, refused: byFilter.get(filter) ?? new Set<Host>() }))
    .filter(({ refused }) => refused.size > 0)
    .sort((a, b) => b.refused.size - a.refused.size)
    .map(({ filter, refused }) =>
      filter.explain(refused.size === 1 ? '1 node' : `${refused.size} nodes`, refused, demand),
    )
    .join('; ');
}

function refusalByPolicy({ node }: Host, { permissions }: Demand): string | undefined {
  return policyRefusal(permissions, node.description.Policy);
}

/** Nodes may refuse for different reasons. The shortest stands for the node that needs the least changed. */
function mildestRefusal(hosts: Host[], demand: Demand): string | undefined {
  const refusals = hosts.flatMap((host) => refusalByPolicy(host, demand) ?? []);
  return refusals.sort().sort((a, b) => a.length - b.length)[0];
}

const LONGEST_LACK = 200;

/** In the words of one of the nodes, chosen so that the order in which they were read does not matter. */
function whatIsMissing(refused: Host[]): string {
  const [missing] = refused.flatMap(({ node }) => node.description.Networking?.Missing || []).sort();
  return missing ? `: ${missing.slice(0, LONGEST_LACK)}` : '';
}

function hasPlugin(node: Node, type: string, name: string): boolean {
  return node.description.Engine.Plugins.some(
    (plugin) => plugin.Type === type && (plugin.Name === name || plugin.Name === `${name}:latest`),
  );
}

const ARCHITECTURE_ALIASES = new Map([
  ['x86_64', 'amd64'],
  ['aarch64', 'arm64'],
]);

export function runsOn(wanted: Platform, actual: Platform): boolean {
  const architecture = ({ Architecture = '' }: Platform): string =>
    ARCHITECTURE_ALIASES.get(Architecture) ?? Architecture;
  return (
    (!wanted.OS || wanted.OS === actual.OS) && (!wanted.Architecture || architecture(wanted) === architecture(actual))
  );
}
