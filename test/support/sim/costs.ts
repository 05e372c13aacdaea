// Exact counts of what the control plane reads, writes and sends. Tests hold them, and a benchmark prints them.
import { expect, vi } from 'vitest';
import { groupBy, sum } from '../../../core/util/collections.ts';
import { runner } from '../../../functions/app/controllers.ts';
import { EmbeddedTable } from '../../../functions/store/adapters/embedded-table.ts';
import { sizeOf } from '../../../functions/store/adapters/limits.ts';
import { kindOf } from '../../../functions/store/partition.ts';
import type { Change } from '../../../functions/store/table.ts';
import { type SimCluster, simulate } from './cluster.ts';
import { FakeDataPlane } from './data-plane.ts';

/** What DynamoDB would bill for both tables while something happens. */
async function unitsOf({ ports: { state, auxiliary } }: SimCluster, action: () => Promise<unknown>) {
  const total = (kind: 'readUnits' | 'writeUnits') => state.usage[kind] + auxiliary.usage[kind];
  const [reads, writes] = [total('readUnits'), total('writeUnits')];
  await action();
  return { reads: total('readUnits') - reads, writes: total('writeUnits') - writes };
}

/** Keeps heartbeats, which have a bill of their own, out of the counts. */
export async function withoutHeartbeats(nodes: number, dataPlane?: () => FakeDataPlane): Promise<SimCluster> {
  const cluster = await simulate({ nodes: 0 });
  await cluster.docker.setHeartbeat(3600);
  for (let count = 0; count < nodes; count++) await cluster.addNode({}, 'Worker', dataPlane?.());
  return cluster;
}

/** Makes each node start one container at a time, out of step with the others, so that few writes can be shared. */
function startOneByOne({ nodes, clock }: SimCluster, eachMs: number): void {
  nodes.forEach(({ engine }, at) => {
    const controllerOf = engine.controller.bind(engine);
    let freeAt = 0;
    engine.controller = (task, dependencies) => {
      const controller = controllerOf(task, dependencies);
      const start = async (signal: AbortSignal) => {
        freeAt = Math.max(freeAt, clock.now() + at) + eachMs;
        await new Promise<void>((resolve) => clock.after(freeAt - clock.now(), resolve));
        return controller.start(signal);
      };
      return { ...controller, start };
    };
  });
}

async function rollOut(cluster: SimCluster, replicas: number, fields: object = {}): Promise<void> {
  await cluster.docker.create('web', { replicas, ...fields });
  for (let seconds = 0; (await cluster.docker.replicas('web')) !== `${replicas}/${replicas}`; seconds++) {
    expect(seconds).toBeLessThan(50);
    await cluster.advance(1);
  }
  await cluster.advance(0);
}

/** From create to running, with a pull slow enough to be reported. */
export async function writesPerTask(nodes: number): Promise<number> {
  const cluster = await withoutHeartbeats(nodes);
  cluster.defineImage('app:1', { pullMs: 1500 });
  startOneByOne(cluster, 20);
  return (await unitsOf(cluster, () => rollOut(cluster, 100))).writes / 100;
}

export async function unitsOfUpkeep(replicas: number) {
  const cluster = await withoutHeartbeats(100);
  await rollOut(cluster, replicas, { TaskTemplate: { RestartPolicy: { Delay: 0 } } });
  const { task } = cluster.running().find(({ name }) => name.startsWith('web.30.'));
  return {
    replace: await unitsOf(cluster, () => cluster.exit({ ID: task.id, NodeID: task.nodeId }, 1)),
    list: await unitsOf(cluster, () => cluster.docker.replicas('web')),
  };
}

/** Carries the change feed to the controllers by hand, and tells after how many rounds a node was sent something. */
export async function hopsAfter(change: 'create' | 'scale-up'): Promise<number> {
  const cluster = await simulate();
  if (change === 'scale-up') await cluster.docker.create('web');
  const feed: Change[] = [];
  EmbeddedTable.prototype.onChange.call(cluster.ports.state, (changes) => feed.push(...changes));
  const send = vi.spyOn(cluster.queues, 'send');
  cluster.dropsChanges = true;
  await (change === 'create' ? cluster.docker.create('web', { replicas: 6 }) : cluster.docker.scale('web', 6));
  const sentByHop = [];
  while (feed.length > 0) {
    sentByHop.push(send.mock.calls.length);
    await runner.performAll(cluster.context, runner.workFor(feed.splice(0)));
    await cluster.clock.settle();
  }
  return sentByHop.findIndex((sent) => sent > 0);
}

/** The write units of a rollout, and for each kind of record, those of the partition that takes the most. */
export async function busiestPartitions(nodes: number, replicas: number, startMs: number, overlays = 0) {
  const cluster = await withoutHeartbeats(nodes, overlays > 0 ? () => new FakeDataPlane() : undefined);
  const Networks = [];
  for (let at = 0; at < overlays; at++) {
    const IPAM = { Config: [{ Subnet: `10.${100 + at}.0.0/16` }] };
    const { Id } = await cluster.docker.ok('POST', '/networks/create', { Name: `net${at}`, Driver: 'overlay', IPAM });
    Networks.push({ Target: Id });
  }
  if (startMs > 0) startOneByOne(cluster, startMs);
  // Views are only read, and to send them to every node would take most of the simulation's time.
  const send = cluster.queues.send.bind(cluster.queues);
  cluster.queues.send = async (nodeId, message) => (message.kind === 'network' ? undefined : send(nodeId, message));
  const units = new Map<string, number>();
  const tally = (changes: Change[]) => {
    for (const { key, before, after = before } of changes) {
      const bytes = Math.max(sizeOf(before ?? after), sizeOf(after));
      units.set(key.pk, (units.get(key.pk) ?? 0) + Math.ceil(bytes / 1024) * Math.min(2, changes.length));
    }
  };
  for (const table of [cluster.ports.state, cluster.ports.auxiliary]) table.onChange(tally);
  await rollOut(cluster, replicas, { TaskTemplate: { Networks } });
  const busiestFirst = [...units].sort(([, a], [, b]) => b - a);
  const byKind = [...groupBy(busiestFirst, ([pk]) => kindOf(pk))].map(([kind, [[, most]]]) => ({ kind, most }));
  return { byKind, total: sum([...units.values()], (each) => each) };
}

/** What it takes to tell every node of a new service's endpoints. */
export async function overlayUpdates(nodes: number, replicas: number) {
  const cluster = await withoutHeartbeats(nodes, () => new FakeDataPlane());
  startOneByOne(cluster, 250);
  const { Id } = await cluster.docker.ok('POST', '/networks/create', { Name: 'net', Driver: 'overlay' });
  const [send, fetch] = [vi.spyOn(cluster.queues, 'send'), vi.spyOn(cluster, 'fetch')];
  await rollOut(cluster, replicas, { TaskTemplate: { Networks: [{ Target: Id }] } });
  await cluster.advance(3);
  return {
    messages: send.mock.calls.filter(([, { kind }]) => kind === 'network').length,
    views: fetch.mock.calls.filter(([path]) => path.split('?')[0].endsWith(`/networks/${Id}`)).length,
    fewestEndpoints: Math.min(...cluster.nodes.map(({ dataPlane }) => (dataPlane as FakeDataPlane).endpoints.length)),
  };
}
