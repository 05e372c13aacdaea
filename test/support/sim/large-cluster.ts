// A cluster too large to simulate, for reading only: a tiny one is run, and its records are copied many times over.

import { STACK_LABEL } from '../../../core/protocol/stacks.ts';
import { randomId } from '../../../core/util/ids.ts';
import { emptyLedger } from '../../../functions/nodes/ledger.ts';
import { heartbeatKey, ledgerKey, nodes as nodeRecords, rosterKey } from '../../../functions/nodes/records.ts';
import type { Item } from '../../../functions/store/table.ts';
import { handleOf } from '../../../functions/tasks/ids.ts';
import { recordTransition } from '../../../functions/tasks/ledger-entries.ts';
import { assignments, type Task, taskKey } from '../../../functions/tasks/records.ts';
import { startControlPlane } from '../../../infra/local/runner.ts';
import { SimCluster } from './cluster.ts';
import { FakeMeter } from './meter.ts';
import { seededRandom } from './random.ts';

export interface Size {
  nodes: number;
  services: number;
  replicas: number;
}

const SERVICES_PER_STACK = 10;
/** One service in this many fits no node. */
const STUCK_EVERY = 100;

async function seed(replicas: number): Promise<SimCluster> {
  const cluster = new SimCluster(seededRandom(1), async (ports) => {
    const { context, stop } = await startControlPlane(ports);
    return { contexts: [context], stop };
  });
  await cluster.startServer();
  cluster.meterOf = () => new FakeMeter(cluster.clock);
  await cluster.addNode();
  const ContainerSpec = { Env: Array.from({ length: 10 }, (_, at) => `SETTING_${at}=a value of some length`) };
  for (const [name, Constraints] of Object.entries({ well: [], stuck: ['node.labels.gpu==true'] })) {
    const TaskTemplate = { ContainerSpec, Placement: { Constraints } };
    await cluster.docker.create(`stack0_${name}0`, { replicas, Labels: { [STACK_LABEL]: 'stack0' }, TaskTemplate });
  }
  await cluster.advance(60);
  cluster.dropsChanges = true;
  return cluster;
}

/** Every record that is the service's own. */
async function recordsOf({ ports: { state }, docker }: SimCluster, name: string) {
  const handle = handleOf((await docker.get(`/services/${name}`)).ID);
  const isOwn = ({ pk, sk }: Item) => `${pk} ${sk}`.includes(handle) || sk.endsWith(name);
  const items = (await state.scan()).items.filter((item) => isOwn(item) && !/^(assignments|audit)/.test(item.pk));
  const { revision } = JSON.parse(items.find(({ pk }) => pk === 'services').data);
  return { name, handle, revision, text: JSON.stringify(items) };
}

/** Its nodes are n1, n2 and so on, and its services are named like stack1_well10. Time must not pass in it. */
export async function largeCluster({ nodes, services, replicas }: Size): Promise<SimCluster> {
  const cluster = await seed(replicas);
  const { random, ports, context } = cluster;
  const { store, auxiliary } = context;
  const [well, stuck] = [await recordsOf(cluster, 'stack0_well0'), await recordsOf(cluster, 'stack0_stuck0')];
  const [first] = (await context.fleet.nodes()).values();
  const heartbeat = (await auxiliary.get(heartbeatKey(first.id))).value;
  const others = Array.from({ length: nodes - 1 }, (_, at) => ({
    ...first,
    id: randomId(random),
    description: { ...first.description, Hostname: `n${at + 2}` },
  }));
  const ledgers = [(await store.get(ledgerKey(first.id))).value, ...others.map(emptyLedger)];

  let placed = replicas;
  async function place(task: Task): Promise<void> {
    const at = placed++ % nodes;
    const moved = { ...task, nodeId: ledgers[at].nodeId };
    ledgers[at] = recordTransition(ledgers[at], undefined, moved);
    await store.write((commit) => {
      commit.overwrite(taskKey(task.id), moved);
      commit.overwrite(assignments(moved.nodeId).at(task.id), true);
    });
  }
  for (let at = 2; at < services; at++) {
    const [kind, { name, handle, revision, text }] = at % STUCK_EVERY ? ['well', well] : ['stuck', stuck];
    const copy = text
      .replaceAll(handle, randomId(random, handle.length))
      .replaceAll(revision, randomId(random, revision.length))
      .replaceAll(name, `stack0_${kind}${at}`)
      .replaceAll('stack0', `stack${Math.floor(at / SERVICES_PER_STACK)}`);
    for (const item of JSON.parse(copy) as Item[]) {
      if (kind === 'well' && item.pk.startsWith('tasks')) await place(JSON.parse(item.data));
      else await ports.state.commit([{ kind: 'put', item, expect: 'anything' }]);
    }
  }

  for (const node of others) {
    await store.write((commit) => commit.overwrite(nodeRecords.at(node.id), node));
    await auxiliary.write((commit) => commit.overwrite(heartbeatKey(node.id), heartbeat));
  }
  for (const { nodeId, serial, assignments: told, ...rest } of ledgers) {
    const ledger = { ...rest, nodeId, serial: serial + 1, assignments: { ...told, changed: {} } };
    await store.write((commit) => commit.overwrite(ledgerKey(nodeId), ledger));
  }
  const { changes } = (await store.get(rosterKey)).value;
  await store.write((commit) => commit.overwrite(rosterKey, { changes: changes + nodes, recent: [] }));
  return cluster;
}
