import { isDefined, sameJson } from '../../core/util/collections.ts';
import { type Commit, Conflict, retrying, type Stored } from '../store/store.ts';
import { nextVersion } from '../store/versioned.ts';
import type { NodesContext } from './context.ts';
import { EMPTY_ROSTER } from './fleet.ts';
import { emptyLedger, reopened } from './ledger.ts';
import type { Node, Roster } from './records.ts';
import { departures, ledgerKey, nodes, removedNodes, rosterKey } from './records.ts';

export const MAX_NODES = 10_000;
export const MAX_NODES_PER_COMMIT = 25;
const ROSTER_LENGTH = 25;

export type NodeChange =
  | { before: undefined; after: Node }
  | { before: Stored<Node>; after: Node }
  | { before: Stored<Node>; after: undefined };

/**
 * The only code that writes nodes. The ledger changes with its node, which fails any decision made about the node as
 * it was; the roster changes too, which tells every cache.
 */
export function commitNodes(
  context: NodesContext,
  changes: NodeChange[],
  alongside?: (commit: Commit) => void,
): Promise<void> {
  const { store, clock } = context;
  return context.rosterTurn(async () => {
    const [roster, ledgers] = await Promise.all([
      store.get(rosterKey),
      store.getMany(changes.map((change) => ledgerKey(idOf(change)))),
    ]);
    const commit = store.begin();
    const entries = changes.map(({ before, after }, at): Roster['recent'][number] => {
      if (!after) return remove(commit, before, clock.now());
      if (!before) return add(commit, after);
      const ledger = ledgers[at];
      if (!ledger) throw new Conflict(`node ${after.id} is being added or removed`);
      if (after.status.lost && !before.value.status.lost && !ledger.value.suspected) {
        throw new Conflict(`node ${after.id} has been heard`);
      }
      const { id, version } = commit.update(before, nextVersion(after, clock.now())).value;
      const draining = after.drain && true;
      commit.update(ledger, { ...reopened(ledger.value), nodeVersion: version, suspected: undefined, draining });
      return [id, version];
    });
    const { changes: count, recent } = roster?.value ?? EMPTY_ROSTER;
    commit.save(rosterKey, roster, {
      changes: count + entries.length,
      recent: [...recent, ...entries].slice(-ROSTER_LENGTH),
    });
    alongside?.(commit);
    await commit.apply();
  });
}

export function changeNode(context: NodesContext, id: string, change: (node: Node) => Node): Promise<void> {
  return retrying(context, async () => {
    const before = await context.store.get(nodes.at(id));
    const after = before && change(before.value);
    if (before && after && !sameJson(after, before.value)) await commitNodes(context, [{ before, after }]);
  });
}

/** The first half of declaring nodes lost. Heartbeats are in another table, so no commit can depend on them directly. */
export async function suspectNodes({ store }: NodesContext, ids: string[]): Promise<void> {
  const ledgers = (await store.getMany(ids.map(ledgerKey))).filter(isDefined).filter(({ value }) => !value.suspected);
  await store.write((commit) => {
    for (const ledger of ledgers) commit.update(ledger, { ...reopened(ledger.value), suspected: true });
  });
}

function idOf({ before, after }: NodeChange): string {
  return after ? after.id : before.value.id;
}

function add(commit: Commit, node: Node): [string, number] {
  commit.check(removedNodes.at(node.id), undefined);
  commit.create(nodes.at(node.id), node);
  commit.create(ledgerKey(node.id), emptyLedger(node));
  return [node.id, node.version];
}

function remove(commit: Commit, node: Stored<Node>, now: number): [string, null] {
  const { id } = node.value;
  commit.delete(node);
  commit.clear(ledgerKey(id));
  commit.overwrite(removedNodes.at(id), { id, removedAt: now });
  commit.overwrite(departures.at(id), { id, removedAt: now });
  return [id, null];
}
