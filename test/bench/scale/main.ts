// One large service on the built server, with simulated nodes in a second process and an operator in this one.
import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, readFile, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { groupBy } from '../../../core/util/collections.ts';
import { printTable, quantile } from '../../support/bench/figures.ts';
import { startServer } from '../../support/bench/server.ts';
import { memoryOf } from '../../support/bench/usage.ts';
import { clientOf } from '../../support/socket-client.ts';
import { timeListing } from './operator.ts';

const SIZES = [
  { nodes: 100, tasks: 3000 },
  { nodes: 1000, tasks: 30_000 },
  { nodes: 500, tasks: 15_000 },
  { nodes: 5000, tasks: 150_000 },
];
/** Lets the work that follows from joining end. */
const SETTLE_MS = 3000;
const INSPECT_EVERY_MS = 20;

const text = { type: 'string' } as const;
const options = {
  nodes: text,
  tasks: text,
  'start-ms': text,
  'idle-seconds': text,
  heartbeat: text,
  'profile-dir': text,
};
const { nodes, tasks, ...flags } = parseArgs({ options }).values;
const startMs = Number(flags['start-ms'] ?? 0);
/** A minute holds one sweep. */
const idleMs = Number(flags['idle-seconds'] ?? 60) * 1000;

/** In seconds. The process's CPU time includes the threads of LMDB and of the garbage collector. */
async function usageOf({ pid }: ChildProcess) {
  const cpuIn = async (folder: string) => {
    const [user, system] = (await readFile(`${folder}/stat`, 'utf8')).split(' ').slice(13, 15).map(Number);
    return (user + system) / 100;
  };
  const { peak, own } = await memoryOf(String(pid));
  const [cpu, threadCpu] = await Promise.all([`/proc/${pid}`, `/proc/${pid}/task/${pid}`].map(cpuIn));
  return { at: Date.now() / 1000, cpu, threadCpu, peakMb: Math.round(peak), anonymousMb: Math.round(own) };
}

const tenths = (figure: number) => Number(figure.toFixed(1));

/** With every node joined, and no service. */
async function idle(server) {
  if (idleMs === 0) return {};
  const before = await usageOf(server.child);
  await sleep(idleMs);
  const after = await usageOf(server.child);
  const share = (of: 'cpu' | 'threadCpu') => tenths((100 * (after[of] - before[of])) / (after.at - before.at));
  return {
    "Idle: the server's thread is busy (%)": share('threadCpu'),
    'Idle: all its threads (% of a core)': share('cpu'),
  };
}

/** Inspects the service at a steady rate, however slow the replies, until told to stop. */
function keepInspecting(docker) {
  const calls: Promise<number>[] = [];
  const timer = setInterval(() => {
    const began = performance.now();
    calls.push(docker.get('/services/web').then(() => performance.now() - began));
  }, INSPECT_EVERY_MS);
  return async () => {
    clearInterval(timer);
    return Promise.all(calls);
  };
}

async function rollOut(server, fleet: ChildProcess, { nodes, tasks }) {
  const docker = clientOf(server.socket);
  const [before, fleetBefore] = await Promise.all([server.child, fleet].map(usageOf));
  const dispatched = once(fleet, 'message');
  await docker.create('web', { replicas: tasks });
  const stopInspecting = keepInspecting(docker);
  await dispatched;
  const received = await usageOf(server.child);
  while (Number.parseInt(await docker.replicas('web'), 10) < tasks) await sleep(100);
  const [running, fleetAfter] = await Promise.all([server.child, fleet].map(usageOf));
  const inspections = await stopInspecting();

  const listing = await timeListing(server.socket);
  const perNode = [...groupBy(listing.tasks, (task) => task.NodeID).values()].map(({ length }) => length);
  if (listing.tasks.length !== tasks || perNode.length !== Math.min(nodes, tasks))
    throw new Error(`${listing.tasks.length} tasks are listed, on ${perNode.length} nodes`);
  return {
    'Created, placed and received by the nodes (s)': tenths(received.at - before.at),
    "The server's CPU time until then (s)": tenths(received.cpu - before.cpu),
    'All counted as running (s)': tenths(running.at - before.at),
    "The server's CPU time in all (s)": tenths(running.cpu - before.cpu),
    'Of that, on its main thread (s)': tenths(running.threadCpu - before.threadCpu),
    "The simulated nodes' CPU time (s)": tenths(fleetAfter.cpu - fleetBefore.cpu),
    "The server's peak resident memory (MB)": running.peakMb,
    'Not from files, with the nodes joined (MB)': before.anonymousMb,
    'Not from files, once all run (MB)': running.anonymousMb,
    'Inspecting meanwhile, p50 (ms)': Math.round(quantile(inspections, 0.5)),
    'Inspecting meanwhile, p99 (ms)': Math.round(quantile(inspections, 0.99)),
    'Listing the tasks (s)': listing.seconds,
    'Peak memory after listing (MB)': (await usageOf(server.child)).peakMb,
    'Fewest tasks on a node': Math.min(...perNode),
    'Most tasks on a node': Math.max(...perNode),
  };
}

async function joinAll(server, fleet: ChildProcess, size) {
  const docker = clientOf(server.socket);
  if (flags.heartbeat) await docker.setHeartbeat(Number(flags.heartbeat));
  const { JoinTokens } = await docker.get('/swarm');
  fleet.send({ server: server.url, joinToken: JoinTokens.Worker, ...size, startMs });
  await once(fleet, 'message');
  await sleep(SETTLE_MS);
}

async function measure(size) {
  const dataDir = await mkdtemp(join(tmpdir(), 'starling-bench-'));
  const server = await startServer(dataDir, flags['profile-dir']);
  const fleet = fork(join(import.meta.dirname, 'nodes.mjs'));
  try {
    await joinAll(server, fleet, size);
    return { ...(await idle(server)), ...(size.tasks > 0 && (await rollOut(server, fleet, size))) };
  } finally {
    for (const child of [fleet, server.child]) if (child.kill()) await once(child, 'exit');
    await rm(dataDir, { recursive: true });
  }
}

const sizes = nodes || tasks ? [{ nodes: Number(nodes ?? 1000), tasks: Number(tasks ?? 30_000) }] : SIZES;
const columns = [];
for (const size of sizes) columns.push(await measure(size));
printTable([
  [
    'Tasks / nodes',
    ...sizes.map((size) => [size.tasks, size.nodes].map((count) => count.toLocaleString('en-US')).join(' / ')),
  ],
  ...Object.keys(columns[0]).map((name) => [name, ...columns.map((column) => column[name])]),
]);
