// What the benchmark looks at between rounds.
import { readdir, readFile, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { sum } from '../../../core/util/collections.ts';
import { EmbeddedTable } from '../../../functions/store/adapters/embedded-table.ts';
import { openLmdb } from '../../../functions/store/adapters/lmdb-storage.ts';
import { memoryOf, processesOn } from '../../support/bench/usage.ts';
import { census, itemsOf } from '../../support/census.ts';
import { eventually, type Host } from '../../support/lab/index.ts';
import type { LiveNode } from '../../support/live-cluster.ts';

export interface Reading {
  name: string;
  value: number;
  /** The share by which it may rise and still count as level. Without one, it cannot level off within a run. */
  allowed?: number;
}

const count = (name: string, value: number): Reading => ({ name, value, allowed: 0 });
const size = (name: string, value: number, allowed = 0.03): Reading => ({ name, value, allowed });

/** These outlast a run. test/functions/app/long-run.test.ts follows them for days. */
const LONG_LIVED = ['events', 'task-events', 'audit', 'removed-nodes'];

async function readProcess(title: string, pid: string): Promise<Reading[]> {
  return [
    size(`${title}: resident, MB`, (await memoryOf(pid)).resident, 0.05),
    count(`${title}: file descriptors`, (await readdir(`/proc/${pid}/fd`)).length),
  ];
}

async function readHeap(title: string, pid: string, probeDir: string) {
  const file = join(probeDir, `${pid}.json`);
  await rm(file, { force: true });
  process.kill(Number(pid), 'SIGUSR2');
  const found = await eventually('the probe answers', async () => JSON.parse(await readFile(file, 'utf8')));
  const readings = [
    size(`${title}: live heap, MB`, found.heapBytes / 2 ** 20),
    // Caches of what has gone, such as removed tasks' IDs, take days to reach their limits.
    size(`${title}: entries in maps and sets`, found.entries, 0.01),
    count(`${title}: timers`, found.timers),
  ];
  return { ...found, readings };
}

export async function readServer(pid: string, probeDir: string): Promise<Reading[]> {
  const outside = await readProcess('Server', pid);
  const { readings, backlogs, delayedWork } = await readHeap('Server', pid, probeDir);
  if (backlogs.length === 0) throw new Error("The probe no longer finds the nodes' queues.");
  return [
    ...outside,
    ...readings,
    count("Queues: nodes' queues", backlogs.length),
    count('Queues: messages in them', sum(backlogs, Number)),
    count('Queues: delayed work', delayedWork),
  ];
}

export async function readStore(hub: Host): Promise<Reading[]> {
  const folder = join(hub.dir, 'server/tables');
  const storage = openLmdb(folder);
  const readings: Reading[] = [];
  let allBytes = 0;
  for (const table of ['state', 'auxiliary'] as const) {
    for (const [kind, { items, bytes }] of census(await itemsOf(new EmbeddedTable(storage[table])))) {
      const both = [count(`${table}/${kind}: items`, items), size(`${table}/${kind}: KB`, bytes / 1024, 0.1)];
      readings.push(...(LONG_LIVED.includes(kind) ? both.map(({ name, value }) => ({ name, value })) : both));
      allBytes += bytes;
    }
  }
  await storage.close();
  const fileBytes = (await stat(join(folder, 'data.mdb'))).size;
  return [
    ...readings,
    { name: 'LMDB file: KB', value: fileBytes / 1024 },
    size("LMDB file: times its items' bytes", fileBytes / allBytes, 0.1),
  ];
}

/** Each prints a line for each thing that it counts. */
const LISTINGS = {
  'nftables rules': "nft --handle list ruleset | grep '# handle'",
  'iptables rules': "iptables-save | grep '^-A'",
  devices: 'ip -oneline link',
  'routes and their rules': 'ip -oneline route show table all; ip -oneline rule',
  "tunnels' neighbours": 'ip neighbour show nud permanent; bridge fdb | grep -w dst',
  'WireGuard peers': 'for device in $(ls_wireguard); do wg show "$device" peers; done',
};
const PRELUDE = "ls_wireguard() { ip -oneline link | grep -o 'sl-wg[a-z0-9]*' | sort -u; }";

export async function readNode({ name, host, engine }: LiveNode, probeDir: string): Promise<Reading[]> {
  const ours = (await processesOn(host)).filter(({ command }) => /starling-agent|wireguard-go/.test(command));
  const agent = ours.find(({ command }) => command.includes('--docker-host'));
  const companions = ours.filter((each) => each !== agent);
  const ofCompanions = await Promise.all(companions.map(({ pid }) => readProcess(`${name} companions`, pid)));
  const readings = [
    ...(await readProcess(`${name} agent`, agent.pid)),
    ...(await readHeap(`${name} agent`, agent.pid, probeDir)).readings,
    count(`${name} companions: processes`, companions.length),
    ...ofCompanions[0].map((first, at) => ({ ...first, value: sum(ofCompanions, (each) => each[at].value) })),
  ];
  for (const [title, script] of Object.entries(LISTINGS)) {
    const lines = await host.run(['sh', '-c', `${PRELUDE}; { ${script}; } | wc -l`]);
    readings.push(count(`${name} host: ${title}`, Number(lines)));
  }
  for (const kind of ['container', 'network', 'volume']) {
    const ids = await engine.docker.lines(kind, 'ls', '--quiet', ...(kind === 'container' ? ['--all'] : []));
    readings.push(count(`${name} engine: ${kind}s`, ids.length));
  }
  const sizes = await host.run(['find', join(host.dir, 'agent'), secretsDirOf(host), '-printf', '%y %s\\n']);
  const entries = sizes.split('\n').map((line) => line.split(' '));
  const bytes = sum(entries, ([type, length]) => (type === 'f' ? Number(length) : 0));
  return [
    ...readings,
    count(`${name} agent: files`, entries.length),
    size(`${name} agent: files, KB`, bytes / 1024, 0.1),
  ];
}

export const secretsDirOf = (host: Host): string => join(host.dir, 'secrets');
