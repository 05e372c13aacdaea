// What it costs to place tasks in a fleet that is only records: no agent runs, so a task stays assigned.
import { chunks } from '../../../core/util/collections.ts';
import { randomId } from '../../../core/util/ids.ts';
import { type AppContext, createContext } from '../../../functions/app/context.ts';
import { runner } from '../../../functions/app/controllers.ts';
import { commitNodes, MAX_NODES_PER_COMMIT } from '../../../functions/nodes/node-changes.ts';
import { EmbeddedTable } from '../../../functions/store/adapters/embedded-table.ts';
import type { Change } from '../../../functions/store/table.ts';
import { recordStatuses } from '../../../functions/tasks/statuses.ts';
import { withoutHeartbeats } from './costs.ts';

export type Backend = 'embedded' | 'lambda';

const ZONES = 4;

/** Counts each ledger that is taken from the process's copy, one at a time or by going through them all. */
function countLooks({ fleet }: AppContext): () => number {
  const all = fleet.knownLedgers.all;
  let looks = 0;
  for (const method of ['get', 'keys', 'values', 'entries', 'forEach', Symbol.iterator]) {
    all[method] = (...args) => {
      looks += method === 'get' ? 1 : all.size;
      return Map.prototype[method].apply(all, args);
    };
  }
  return () => looks;
}

/** One process runs the controllers. On Lambda it sees none of the feed, which goes to another. */
export async function paperFleet(size: number, backend: Backend) {
  const cluster = await withoutHeartbeats(1);
  const { ports, clock, context, random } = cluster;
  cluster.dropsChanges = true;
  const [first] = (await context.fleet.nodes()).values();
  await cluster.docker.updateNode('n1', { Availability: 'drain' });
  const nodes = Array.from({ length: size }, (_, at) => ({
    ...first,
    id: randomId(random),
    spec: { ...first.spec, Labels: { zone: `z${at % ZONES}` } },
  }));
  for (const some of chunks(nodes, MAX_NODES_PER_COMMIT)) {
    const joins = some.map((after) => ({ before: undefined, after }));
    await commitNodes(context, joins);
  }

  // Their time passes alone, so that no sweep adds its reads.
  let aheadMs = 0;
  const ownPorts = { ...ports, clock: { now: () => clock.now() + aheadMs, after: clock.after.bind(clock) } };
  const [placer, other] = [await createContext(ownPorts), await createContext(ownPorts)];
  const feed: Change[] = [];
  EmbeddedTable.prototype.onChange.call(ports.state, (changes) => feed.push(...changes));
  const looks = countLooks(placer);
  const reads = () => ports.state.usage.readUnits + ports.auxiliary.usage.readUnits;

  /** Does something a while after the last thing, and counts what the controllers then do. */
  async function costOf(action: () => Promise<unknown>, afterMs = 20_000) {
    aheadMs += afterMs;
    await action();
    const before = { looks: looks(), reads: reads() };
    while (feed.length > 0) {
      const changes = feed.splice(0, 100);
      if (backend === 'embedded') placer.fleet.follow(changes);
      else await other.fleet.followAndTell(changes);
      const works = runner.workFor(changes).filter(({ controller }) => controller !== 'dispatch');
      await cluster.until(runner.performAll(placer, works));
    }
    return { looks: looks() - before.looks, reads: reads() - before.reads };
  }

  async function end({ ID, NodeID }: { ID: string; NodeID: string }, state: 'failed' | 'shutdown') {
    await recordStatuses(context, NodeID, [{ taskId: ID, status: { state, message: state, timestamp: 1 } }]);
  }

  await costOf(() => cluster.docker.create('warm-up'));
  return { docker: cluster.docker, nodes, costOf, end };
}

/** Looks at a ledger, and read units, for each task. */
export async function placementCosts(size: number, backend: Backend) {
  const { docker, costOf, end } = await paperFleet(size, backend);
  const costs: Record<string, { looks: number; reads: number }> = {};
  async function measure(name: string, tasks: number, action: () => Promise<unknown>) {
    const { looks, reads } = await costOf(action);
    costs[name] = { looks: looks / tasks, reads: reads / tasks };
  }
  const create = (name: string, replicas: number, TaskTemplate = {}) => docker.create(name, { replicas, TaskTemplate });
  const Constraints = ['node.labels.zone==z1'];
  const Preferences = [{ Spread: { SpreadDescriptor: 'node.labels.zone' } }];
  const reserving = (MemoryBytes: number) => ({ Resources: { Reservations: { MemoryBytes } } });

  await measure('A new service', 20, () => create('plain', 20, { RestartPolicy: { Delay: 0 } }));
  await measure('With a constraint', 20, () => create('constrained', 20, { Placement: { Constraints } }));
  await measure('With a reservation', 20, () => create('reserving', 20, reserving(2 ** 32)));
  const [task] = await docker.tasks('plain');
  await measure('Replacing one task', 1, () => end(task, 'failed'));

  // A process looks at every node for the first task of these two.
  await costOf(() => create('spread', 1, { Placement: { Preferences } }));
  await measure('Scaling up, with a spread preference', 20, () => docker.scale('spread', 21));
  await costOf(() => create('huge', 1, reserving(2 ** 50)));
  await measure('Scaling up, where no node has room', 20, () => docker.scale('huge', 21));

  await measure('A global service', size, () => docker.create('global', { Mode: { Global: {} } }));
  await measure('Three replicas for each node', 3 * size, () => create('large', 3 * size));
  return costs;
}
