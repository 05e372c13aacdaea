// A keystroke's echo through `docker exec -it`, and `docker cp` each way, on each backend. The client uses TLS, as from
// another machine. Keystrokes need a socket that this process can reach, so they always pass through `starling connect`.
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { printTable, quantile } from '../support/bench/figures.ts';
import { countFlags } from '../support/bench/flags.ts';
import { findProcess, memoryOf } from '../support/bench/usage.ts';
import { DockerCli, run } from '../support/lab/index.ts';
import { BACKENDS, LiveCluster } from '../support/live-cluster.ts';
import { socketCall } from '../support/raw-exec.ts';

const flags = countFlags({ keystrokes: 200, megabytes: 1024, 'aws-megabytes': 16 });
const BETWEEN_KEYSTROKES_MS = 150;
const LIMIT_MS = 1_800_000;

async function echoTimes(socket: string): Promise<number[]> {
  const { stream, waitFor } = await socketCall(socket).exec('box.1', ['cat'], { Tty: true });
  const times = [];
  for (let count = 0; count <= flags.keystrokes; count++) {
    const began = performance.now();
    stream.write('x');
    await waitFor('x');
    // The first also waits for the command to start.
    if (count > 0) times.push(performance.now() - began);
    await sleep(BETWEEN_KEYSTROKES_MS);
  }
  stream.destroy();
  return times;
}

test.for(BACKENDS)('the %s backend', { timeout: LIMIT_MS }, async (backend, { onTestFinished }) => {
  const cluster = await LiveCluster.start(backend, { size: 1 });
  onTestFinished(() => cluster.close(), 120_000);
  const { hub } = cluster.lab;
  const socket = join(hub.dir, 'c.sock');
  await cluster.createSleeper('box');
  await cluster.starling.spawn('connect', `--socket=${socket}`).waitFor(/Listening/);
  await cluster.untilReplicas('box', '1/1');

  const times = await echoTimes(socket);
  printTable([
    [`Milliseconds to a keystroke's echo, ${backend}, ${times.length} samples`, 'p50', 'p90', 'p99'],
    ['Through starling connect', ...[0.5, 0.9, 0.99].map((share) => quantile(times, share).toFixed(1))],
  ]);

  const isAws = backend === 'aws';
  const docker = isAws ? new DockerCli(hub, { DOCKER_HOST: `unix://${socket}` }) : cluster.docker;
  const middle = await findProcess(hub, isAws ? '\0connect\0' : '\0server\0');
  const agent = await findProcess(cluster.node('n1').host, 'starling-agent.js\0--');
  const [sent, back] = [join(hub.dir, 'sent'), join(hub.dir, 'back')];
  const largest = isAws ? flags['aws-megabytes'] : flags.megabytes;
  const rows: (string | number)[][] = [
    [
      `MB copied, ${backend}`,
      'In, MB/s',
      'Out, MB/s',
      `Peak MB of ${isAws ? 'connect' : 'the server'}`,
      'Of the agent',
    ],
  ];
  // Memory is constant if the peaks stay put while the file grows.
  for (const megabytes of [Math.ceil(largest / 4), largest]) {
    await run(['dd', 'if=/dev/urandom', `of=${sent}`, 'bs=1M', `count=${megabytes}`], { timeoutMs: LIMIT_MS });
    const rate = async (from: string, to: string) => {
      const began = performance.now();
      await docker.runWith({ timeoutMs: LIMIT_MS }, 'cp', from, to);
      return (megabytes / ((performance.now() - began) / 1000)).toFixed(1);
    };
    const rates = [await rate(sent, 'box.1:/tmp/file'), await rate('box.1:/tmp/file', back)];
    expect(await run(['cmp', sent, back])).toBe('');
    const peaks = await Promise.all([middle, agent].map(async (pid) => (await memoryOf(pid)).peak.toFixed(0)));
    rows.push([megabytes, ...rates, ...peaks]);
  }
  printTable(rows);
});
