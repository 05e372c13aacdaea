import { type Batch, pack } from '../../core/protocol/events/batch.ts';
import { randomId } from '../../core/util/ids.ts';
import { kindOf, type Partition } from '../store/partition.ts';
import { retrying, sidesOf } from '../store/store.ts';
import type { Change, Key } from '../store/table.ts';
import type { TasksContext } from '../tasks/context.ts';
import type { Task } from '../tasks/records.ts';
import { keyAt, MAX_WRITE_MS, objectEvents, RETENTION_MS, taskEvents } from './batches.ts';
import { eventOf, type Surroundings } from './describe.ts';

const MAX_WRITE_ATTEMPTS = 3;

const UNKNOWN: Surroundings = { serviceOf: () => undefined, hostnameOf: () => undefined };

/** Keeps the batches that this process writes within one millisecond in order. */
let written = 0;

/** Stores the events in a batch from the change feed. Doing so twice is harmless, as readers drop repeats. */
export async function recordEvents(context: TasksContext, changes: Change[]): Promise<void> {
  const now = context.clock.now();
  const surroundings = await surroundingsOf(context, changes).catch((error: unknown) => {
    passOverDamage(context, error);
    return UNKNOWN;
  });
  const events = changes.flatMap((change) => {
    try {
      return eventOf(change, now, surroundings) ?? [];
    } catch (error) {
      passOverDamage(context, error, change.key);
      return [];
    }
  });
  for (const batch of pack(events.filter(({ type }) => type !== 'task'))) await write(context, objectEvents, batch);
  for (const batch of pack(events.filter(({ type }) => type === 'task'))) {
    await write(context, taskEvents[context.random(taskEvents.length)] ?? objectEvents, batch);
  }
}

/** A record of the wrong shape would fail every retry too, and hold up the changes of all other services meanwhile. */
function passOverDamage({ log }: TasksContext, err: unknown, key?: Key): void {
  if (!(err instanceof TypeError || err instanceof SyntaxError)) throw err;
  log.error({ err, key }, 'a record is damaged, so an event is missing or lacks its names');
}

async function surroundingsOf(context: TasksContext, changes: Change[]): Promise<Surroundings> {
  const tasks = changes.flatMap((change) => {
    const [before, after] = kindOf(change.key.pk) === 'tasks' ? sidesOf<Task>(change) : [];
    return after ?? before ?? [];
  });
  const [serviceOf, nodes] = await Promise.all([
    context.revisions.find(tasks),
    tasks.length > 0 ? retrying(context, () => context.fleet.nodes()) : undefined,
  ]);
  return { serviceOf, hostnameOf: (nodeId) => nodes?.get(nodeId)?.description.Hostname };
}

/** Followers may have gone past the key of a slow write, so that one is made again under a later key. */
async function write({ auxiliary, clock, random }: TasksContext, into: Partition<Batch>, batch: Batch): Promise<void> {
  for (let attempt = 0; attempt < MAX_WRITE_ATTEMPTS; attempt++) {
    const at = clock.now();
    const key = `${keyAt(at)}#${(written++).toString(36).padStart(8, '0')}${randomId(random, 8)}`;
    await auxiliary.write((commit) => commit.overwrite(into.at(key), batch, at + RETENTION_MS));
    if (clock.now() - at <= MAX_WRITE_MS) return;
  }
  throw new Error(`the auxiliary table keeps taking over ${MAX_WRITE_MS} ms to store events`);
}
