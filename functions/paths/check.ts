import type { NetworkCheck } from '../../core/protocol/network-check.ts';
import { unique } from '../../core/util/collections.ts';
import { randomId } from '../../core/util/ids.ts';
import { attachments, leases } from '../networks/records.ts';
import type { Ledger } from '../nodes/records.ts';
import type { RequestsContext } from '../requests/context.ts';
import { values } from '../store/store.ts';
import { handleOf } from '../tasks/ids.ts';
import { heirsKey } from '../tasks/ledger-entries.ts';
import { absenceOf, askNodes } from './ask.ts';
import type { CheckedNetwork } from './faults.ts';
import { judge, type Report } from './judge.ts';
import { choosePairs } from './pairs.ts';
import { type BrokenPath, brokenPaths, KEPT_MS, lastChecks } from './records.ts';

/** Has the network's nodes probe each other, and keeps what they found. A sample draws `preferred` nodes first. */
export async function checkNetwork(
  context: RequestsContext,
  network: CheckedNetwork,
  preferred: string[] = [],
): Promise<NetworkCheck> {
  const { store, auxiliary, fleet, clock, random } = context;
  const [held, all, broken] = await Promise.all([
    store.list(leases(network.id)),
    fleet.nodes(),
    auxiliary.get(brokenPaths.at(network.id)),
  ]);
  const carriers = values(held).flatMap(({ nodeId }) => all.get(nodeId) ?? []);
  const absent = new Map<string, Report>();
  for (const node of carriers.length > 1 ? carriers : []) {
    const absence = absenceOf(node);
    if (absence) absent.set(node.id, absence);
  }
  const able = carriers.map(({ id }) => id).filter((id) => !absent.has(id));
  const again = broken?.value.paths.map(({ nodeIds }) => nodeIds);
  const pairs = choosePairs(able, { nodes: preferred, pairs: again, seed: randomId(random) });
  const reports = new Map([...absent, ...(await askNodes(context, network.id, pairs))]);

  const now = clock.now();
  const nodes = new Map(carriers.map((node) => [node.id, node]));
  const check = judge({ network, nodes, fleet: all, able: able.length, pairs, reports, now });
  const paths = await pathsThatMatter(context, network, check);
  await auxiliary.write((commit) => {
    commit.overwrite(lastChecks.at(network.id), check, now + KEPT_MS);
    const key = brokenPaths.at(network.id);
    if (paths.length > 0) commit.overwrite(key, { networkId: network.id, checkedAt: now, paths }, now + KEPT_MS);
    else commit.clear(key);
  });
  return check;
}

export function hasTaskOf(ledger: Ledger | undefined, serviceId: string): boolean {
  const handle = handleOf(serviceId);
  return [handle, heirsKey(handle)].some((key) => ledger?.active[key]);
}

/** Every node carries an attachable network, with or without a task on it. On ingress, every node is a client. */
async function pathsThatMatter(
  { store, fleet }: RequestsContext,
  { id, ingress }: CheckedNetwork,
  { Pairs }: NetworkCheck,
): Promise<BrokenPath[]> {
  const paths = Pairs.flatMap(({ Nodes: [a, b], Fault }): BrokenPath[] =>
    Fault ? [{ nodeIds: [a.ID, b.ID], ...Fault }] : [],
  );
  if (paths.length === 0 || ingress) return paths;
  const [attached, ledgers] = await Promise.all([
    store.list(attachments(id)),
    fleet.ledgersOf(unique(paths.flatMap(({ nodeIds }) => nodeIds))),
  ]);
  const hasTask = (nodeId: string): boolean =>
    attached.some(({ value }) => hasTaskOf(ledgers.get(nodeId)?.value, value.id));
  return paths.filter(({ nodeIds }) => nodeIds.every(hasTask));
}
