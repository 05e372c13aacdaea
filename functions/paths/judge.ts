import type { CheckedPair, NetworkCheck, ProbeItem, UncheckedNode } from '../../core/protocol/network-check.ts';
import { isDefined, unique } from '../../core/util/collections.ts';
import { counted } from '../../core/util/units.ts';
import { timeOf } from '../http/views.ts';
import type { Node } from '../nodes/records.ts';
import { type CheckedNetwork, type End, narrowPath, noPath } from './faults.ts';
import type { Pair } from './pairs.ts';

const UNCHECKED_LISTED = 100;

/** What a node said of its peers, or why it said nothing. */
export type Report = { items: ProbeItem[] } | { absence: Pick<UncheckedNode, 'State' | 'Reason'> };

export interface Findings {
  network: CheckedNetwork;
  /** Those that carry the network. */
  nodes: ReadonlyMap<string, Node>;
  /** Every node of the cluster, as a relay need not carry the network. */
  fleet: ReadonlyMap<string, Node>;
  /** How many of them could be asked. */
  able: number;
  pairs: Pair[];
  /** By node ID. */
  reports: ReadonlyMap<string, Report>;
  now: number;
}

const named = ({ id, description }: Node): CheckedPair['Nodes'][0] => ({ ID: id, Name: description.Hostname });
const inOrder = (a: string, b: string): number => a.localeCompare(b, 'en', { numeric: true });
const titleOf = ({ Nodes }: CheckedPair): string => Nodes.map(({ Name }) => Name).join(' ');

export function judge(findings: Findings): NetworkCheck {
  const { network, nodes, able, pairs, reports, now } = findings;
  const Pairs = pairs
    .flatMap((pair) => {
      const [a, b] = pair.flatMap((id) => nodes.get(id) ?? []).sort((x, y) => inOrder(named(x).Name, named(y).Name));
      return a && b ? judgePair(findings, a, b) : [];
    })
    .sort((a, b) => Number(!a.Fault) - Number(!b.Fault) || inOrder(titleOf(a), titleOf(b)));
  const unchecked = [...nodes.values()]
    .flatMap((node) => {
      const report = reports.get(node.id);
      return report && 'absence' in report ? { ...named(node), ...report.absence } : [];
    })
    .sort((a, b) => inOrder(a.Name, b.Name));
  const isIncomplete = unchecked.length > 0 || Pairs.some(({ Path }) => Path === 'unknown');
  const IsSample = pairs.length < (able * (able - 1)) / 2;
  const sample = `This is a sample, which covers ${unique(pairs.flat()).length} of ${nodes.size} nodes.`;
  return {
    ID: network.id,
    Name: network.name,
    Encrypted: network.encrypted,
    CheckedAt: timeOf(now),
    Result: Pairs.some(({ Fault }) => Fault) ? 'broken' : isIncomplete ? 'incomplete' : 'ok',
    Summary: [
      nodes.size < 2 ? 'Fewer than two nodes carry it, so there is no path to check.' : tally(Pairs),
      ...(unchecked.length > 0 ? [`${counted(unchecked.length, 'node')} could not be checked.`] : []),
      ...(IsSample ? [sample] : []),
    ].join(' '),
    Nodes: nodes.size,
    IsSample,
    Pairs,
    Unchecked: unchecked.slice(0, UNCHECKED_LISTED),
  };
}

function tally(pairs: CheckedPair[]): string {
  const known = pairs.filter(({ Path }) => Path !== 'unknown');
  const faulty = known.filter(({ Fault }) => Fault).length;
  if (known.length === 0) return 'No path was checked.';
  const among = `of ${counted(known.length, 'path')}`;
  if (faulty > 0) return `${faulty} ${among} ${faulty === 1 ? 'fails' : 'fail'}.`;
  return `${known.length} ${among} ${known.length === 1 ? 'works' : 'work'}.`;
}

/** One answer proves a path. Only both ends can disprove it, since a node that has just joined may not be ready. */
function judgePair({ network, fleet, reports }: Findings, a: Node, b: Node): CheckedPair {
  const saidBy = (node: Node): ProbeItem | undefined => {
    const report = reports.get(node.id);
    const other = node === a ? b : a;
    return report && 'items' in report ? report.items.find(({ nodeId }) => nodeId === other.id) : undefined;
  };
  const endOf = (node: Node): End => ({
    name: named(node).Name,
    address: node.address,
    hears: !!saidBy(node)?.isHeard,
  });
  const Nodes: CheckedPair['Nodes'] = [named(a), named(b)];
  const answers = [a, b].map((node) => saidBy(node)?.reached).filter(isDefined);
  if (answers.length === 0) {
    if (!saidBy(a) || !saidBy(b)) return { Nodes, Path: 'unknown' };
    return { Nodes, Path: 'none', Fault: noPath(network, [endOf(a), endOf(b)]) };
  }

  const relayId = answers.map((answer) => answer.relayId).find(isDefined);
  const relay = relayId === undefined ? undefined : fleet.get(relayId);
  const sizes = answers.flatMap(({ mtu }) => mtu ?? []);
  const MTU = sizes.length > 0 ? Math.min(...sizes) : undefined;
  const narrow = answers.find(({ mtu, wantedMtu }) => mtu !== undefined && mtu < wantedMtu);
  return {
    Nodes,
    Path: relayId === undefined ? 'direct' : 'relayed',
    Relay: relay && named(relay),
    RoundTripMs: Math.round(100 * Math.min(...answers.map(({ roundTripMs }) => roundTripMs))) / 100,
    MTU,
    Fault: narrow && MTU !== undefined ? narrowPath(network, [endOf(a), endOf(b)], MTU, narrow.wantedMtu) : undefined,
  };
}
