import pLimit from 'p-limit';
import { type Paged, type PageQuery, pageOf } from '../../core/protocol/pages.ts';
import type { StackRow } from '../../core/protocol/summaries/services.ts';
import { groupBy, sum } from '../../core/util/collections.ts';
import type { ServiceState } from '../diagnosis/state.ts';
import { outcomeOf } from '../releases/decide.ts';
import { releaseKey, stacks } from '../releases/records.ts';
import { releaseView } from '../releases/routes.ts';
import type { ServicesContext } from '../services/context.ts';
import { isStackName, stackOf } from '../services/stack.ts';
import { PARALLEL_QUERIES } from '../tasks/reads.ts';
import { failingFirst, isFailing, serviceRow, worstOf } from './services.ts';

function stackRow(Name: string, states: ServiceState[]): StackRow {
  const rows = states.map((state) => serviceRow(state));
  return {
    Name,
    Health: worstOf(rows),
    Services: rows.length,
    Failing: rows.filter(isFailing).length,
    RunningTasks: sum(states, ({ counts }) => counts.running),
  };
}

async function lastRelease({ store, clock }: ServicesContext, name: string): Promise<StackRow['LastRelease']> {
  // The label may hold any text, and a key may not.
  const stack = isStackName(name) ? (await store.get(stacks.at(name)))?.value : undefined;
  const release = stack && (await store.get(releaseKey(name, stack.lastRelease)))?.value;
  if (!stack || !release) return undefined;
  const { Images: _, ...brief } = releaseView({ ...release, outcome: outcomeOf(release, stack, clock.now()) });
  return brief;
}

/** As in Docker, a stack is the services that carry its label. */
export async function readStackList(
  context: ServicesContext,
  states: ServiceState[],
  query: PageQuery,
): Promise<Paged<StackRow>> {
  const rows = [...groupBy(states, ({ service }) => stackOf(service))].flatMap(([name, members]) =>
    name ? stackRow(name, members) : [],
  );
  const page = pageOf(rows.sort(failingFirst), query, ({ Name }) => Name);
  const Rows = await pLimit(PARALLEL_QUERIES).map(page.Rows, async (row) => ({
    ...row,
    LastRelease: await lastRelease(context, row.Name),
  }));
  return { ...page, Rows };
}
