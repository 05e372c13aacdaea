import { listRoute, type Route } from '../http/route.ts';
import type { Access } from '../http/subject.ts';
import { readUsage } from '../nodes/usage.ts';
import type { ServicesContext } from '../services/context.ts';
import { seenServices } from '../services/find.ts';
import { tasksOfServices } from '../services/reads.ts';
import { serviceCounts } from '../services/records.ts';
import { retrying } from '../store/store.ts';
import { handleOf } from '../tasks/ids.ts';
import { familiesOf, type Snapshot } from './families.ts';
import { measureLag } from './lag.ts';

export function metricsRoutes(context: ServicesContext): Route[] {
  return [
    listRoute('GET', '/metrics', 'metrics.read', async (c) => {
      // Loaded by the first scrape, so that no other cold start pays for the library.
      const { expose } = await import('./exposition.ts');
      const { text, contentType } = await expose(familiesOf(await readSnapshot(context, c.var)));
      return c.body(text, 200, { 'Content-Type': contentType });
    }),
  ];
}

async function readSnapshot(context: ServicesContext, access: Access): Promise<Snapshot> {
  const { store, fleet, clock } = context;
  const [nodes, stored, counts, lag] = await Promise.all([
    retrying(context, () => fleet.nodes()),
    seenServices(context, access),
    store.list(serviceCounts),
    measureLag(context),
  ]);
  const present = stored.filter(({ removed }) => !removed);
  const handles = present.map(({ id }) => handleOf(id));
  const [tasks, usage] = await Promise.all([tasksOfServices(store, handles), readUsage(context, [...nodes.keys()])]);
  const byHandle = new Map(counts.map(({ ref, value }) => [ref.sk, value]));
  return { now: clock.now(), nodes, services: present, counts: byHandle, tasks, usage, lag };
}
