import { isDefined } from '../../../core/util/collections.ts';
import { noSuitableNode } from '../../scheduler/choose.ts';
import { demandOf } from '../../scheduler/demand.ts';
import { values } from '../../store/store.ts';
import type { GroupKey } from '../../tasks/ids.ts';
import type { ServicesContext } from '../context.ts';
import { type Need, unplaced, unplacedKey } from '../records.ts';

/** The groups whose pending tasks would now get a different answer, without reading the tasks of the rest. */
export async function groupsToRetry(context: ServicesContext, among?: GroupKey[]): Promise<GroupKey[]> {
  const { store, fleet, rankings, revisions, clock } = context;
  const notes = await (among ? store.getMany(among.map(unplacedKey)) : store.list(unplaced));
  const waiting = values(notes.filter(isDefined));
  if (waiting.length === 0) return [];

  const revisionOf = await revisions.load(waiting.flatMap(({ needs }) => needs));
  await fleet.nodes();
  fleet.doubtLedgers();
  await fleet.allLedgers();

  const isOverturned = (need: Need): boolean => {
    if (need.reason === undefined) return true;
    const ranking = rankings.of(demandOf(revisionOf(need)), clock.now()).suppose([]);
    return ranking.best() !== undefined || noSuitableNode(ranking.explain()) !== need.reason;
  };
  return waiting.filter(({ needs }) => needs.some(isOverturned)).map(({ handle, group }) => ({ handle, group }));
}
