import { expect } from 'vitest';
import { createContext } from '../../../functions/app/context.ts';
import { runner } from '../../../functions/app/controllers.ts';
import { EmbeddedTable } from '../../../functions/store/adapters/embedded-table.ts';
import type { Change, Table } from '../../../functions/store/table.ts';
import type { ClientOptions } from '../aws/dynamodb-lab.ts';
import { openStreamedTable } from '../aws/streamed-table.ts';
import { MemoryStorage } from '../memory-storage.ts';
import { SimCluster } from './cluster.ts';
import { Lockstep, type TableCall } from './lockstep.ts';
import { seededRandom } from './random.ts';

interface FedTable {
  table: Table;
  readFeed(): Promise<Change[]>;
}

type OpenTable = () => Promise<FedTable>;

export const onEmbedded: OpenTable = async () => {
  const table = new EmbeddedTable(new MemoryStorage());
  const feed: Change[] = [];
  table.onChange((changes) => feed.push(...changes));
  return { table, readFeed: async () => feed.splice(0) };
};

export function onDynamoDb(clientOptions: ClientOptions): OpenTable {
  return () => openStreamedTable(clientOptions);
}

/** Every table call, with its answer, while the scenario runs on a new cluster. */
export async function recordCalls(
  open: OpenTable,
  scenario: (cluster: SimCluster) => Promise<void>,
): Promise<TableCall[]> {
  // DynamoDB Local loses its place in an empty stream when another is made, so the one that is read comes last.
  const [auxiliary, state] = [await open(), await open()];
  let react = (_: Change[]): void => {};
  const lockstep = new Lockstep(state.readFeed, (changes) => react(changes));
  const cluster = new SimCluster(seededRandom(1), async (ports) => {
    const tables = { state: lockstep.gate('state', state.table), auxiliary: lockstep.gate('chatter', auxiliary.table) };
    const context = await cluster.until(createContext({ ...ports, ...tables }));
    const pool = runner.pool(context, () => {});
    react = (changes) => {
      for (const work of runner.workFor(changes)) pool.add(work);
    };
    ports.queues.onWake((work) => pool.add(work));
    return { contexts: [context], stop: () => pool.stop() };
  });
  cluster.clock.untilQuiet = () => lockstep.drain();
  await cluster.startServer();
  await scenario(cluster);
  expect(cluster.logged.filter(({ level }) => level === 'error')).toEqual([]);
  return lockstep.calls;
}

/** Nodes join, and a service is created, updated and removed. */
export function recordRollout(open: OpenTable, size: { nodes: number; replicas: number }): Promise<TableCall[]> {
  return recordCalls(open, (cluster) => rollOut(cluster, size));
}

async function rollOut(cluster: SimCluster, size: { nodes: number; replicas: number }): Promise<void> {
  for (let count = 0; count < size.nodes; count++) await cluster.addNode();

  const { docker } = cluster;
  const untilRunning = async (image: string, count: number) => {
    await cluster.advance(2);
    expect(cluster.running().map(({ task }) => task.spec.template.ContainerSpec?.Image)).toEqual(
      Array(count).fill(image),
    );
  };
  await docker.create('web', { replicas: size.replicas, UpdateConfig: { Parallelism: 10 } });
  await untilRunning('app:1', size.replicas);
  await docker.setImage('web', 'app:2');
  await untilRunning('app:2', size.replicas);
  await docker.ok('DELETE', '/services/web');
  await untilRunning('', 0);
}
