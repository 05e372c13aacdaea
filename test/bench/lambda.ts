// What the API's Lambda bundle takes to load, and to answer a heartbeat on the emulated AWS backend.
import { join } from 'node:path';
import { test } from 'vitest';
import { AGENT_API } from '../../core/protocol/agent.ts';
import { newNodeSecret } from '../../core/protocol/credentials.ts';
import { systemClock } from '../../core/util/clock.ts';
import { secureRandom } from '../../core/util/ids.ts';
import { bundlesOf, graphOf } from '../infra/deployment.ts';
import { median, spread } from '../support/bench/figures.ts';
import { countFlags } from '../support/bench/flags.ts';
import { cpuMsOf, findProcess, memoryOf } from '../support/bench/usage.ts';
import { FakeExecutor } from '../support/fake-executor.ts';
import { run } from '../support/lab/index.ts';
import { LiveCluster } from '../support/live-cluster.ts';

const { loads, heartbeats } = countFlags({ loads: 30, heartbeats: 1000 });

const POST_MANY = `
  const [url, token, times, body] = process.argv.slice(1);
  for (let count = 0; count < times; count++) {
    const reply = await fetch(url, { method: 'POST', headers: { authorization: 'Bearer ' + token }, body });
    const text = await reply.text();
    if (!reply.ok) throw new Error(text);
  }`;

const script = (source: string): string[] => [process.execPath, '--input-type=module', '--eval', source];

async function lifetimeMs(source: string): Promise<number> {
  const began = performance.now();
  await run(script(source));
  return performance.now() - began;
}

test('loading the bundle', { timeout: 600_000 }, async () => {
  const bundle = join(await bundlesOf(await graphOf('production')), 'ApiHandler.mjs');
  const load = `globalThis.awslambda = { streamifyResponse: (it) => it }; await import(${JSON.stringify(bundle)});`;
  const [empty, loaded]: number[][] = [[], []];
  while (loaded.length < loads) {
    empty.push(await lifetimeMs(''));
    loaded.push(await lifetimeMs(load));
  }
  console.log(`Milliseconds, in ${loads} processes each: empty ${spread(empty, 0)}, loaded ${spread(loaded, 0)}`);
  console.log(`Loading the API's bundle: ${(median(loaded) - median(empty)).toFixed(0)} ms more than an empty process`);
});

test('answering heartbeats', { timeout: 600_000 }, async ({ onTestFinished }) => {
  const cluster = await LiveCluster.start('aws', { size: 0 });
  onTestFinished(() => cluster.close(), 120_000);
  const { hub, trust } = cluster.lab;
  const post = (path: string, token: string, times: number, body = {}) =>
    hub.run([...script(POST_MANY), cluster.server + AGENT_API + path, token, String(times), JSON.stringify(body)], {
      env: trust,
      timeoutMs: 280_000,
    });
  const secret = newNodeSecret(secureRandom);
  const { description } = new FakeExecutor(systemClock, {});
  const joinToken = await cluster.docker.run('swarm', 'join-token', '--quiet', 'worker');
  await post('/join', joinToken, 1, { secret, description, address: hub.address });

  // A process on Lambda answers many thousands, so its first are left out.
  await cluster.controlPlane.aws?.control('recycle');
  await post('/heartbeat', secret, heartbeats);
  const pid = await findProcess(hub, 'ApiHandler.handler');
  const before = await cpuMsOf(pid);
  await post('/heartbeat', secret, heartbeats);
  console.log(`CPU for a heartbeat: ${(((await cpuMsOf(pid)) - before) / heartbeats).toFixed(1)} ms`);
  console.log(`Peak resident memory of the API's process: ${(await memoryOf(pid)).peak.toFixed(0)} MB`);
});
