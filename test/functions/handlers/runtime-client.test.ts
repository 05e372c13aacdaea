import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { Agent, createServer, type IncomingMessage, request } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { build } from 'esbuild';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { Concurrency } from '../../support/aws/concurrency.ts';
import { functionUrl } from '../../support/aws/function-url.ts';
import { lambdaRuntime } from '../../support/aws/runtime-client.ts';
import { type LambdaRuntime, StreamingFunction } from '../../support/aws/streaming-function.ts';
import { eventually } from '../../support/lab/index.ts';

const FRAMES = 'type=application/vnd.docker.multiplexed-stream';
let root: string;
let runtime: LambdaRuntime;

beforeAll(async () => {
  runtime = await lambdaRuntime();
  root = await mkdtemp(join(tmpdir(), 'starling-'));
  const entryPoints = [join(import.meta.dirname, '../../support/aws/sample-handlers.ts')];
  await build({ entryPoints, outfile: join(root, 'sample.mjs'), bundle: true, platform: 'node', format: 'esm' });
  return () => rm(root, { recursive: true });
});

/** Gives a client with one connection at a time, which it keeps. */
async function deploy(handler: 'ours' | 'unpadded') {
  const lambda = new StreamingFunction(runtime, { root, handler: `sample.${handler}`, env: {} });
  const concurrency = new Concurrency();
  const server = createServer(functionUrl((event) => lambda.invoke(event), concurrency));
  onTestFinished(() => {
    lambda.stop();
    server.close().closeAllConnections();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address() as AddressInfo;
  const agent = new Agent({ keepAlive: true, maxSockets: 1 });
  const call = (query: string, method = 'GET') =>
    new Promise<IncomingMessage>((resolve, reject) => {
      request({ host: '127.0.0.1', port, method, path: `/?${query}`, agent }, resolve)
        .on('error', reject)
        .end();
    });
  return { call, concurrency, lambda };
}

describe("under Lambda's runtime client, behind a Function URL", () => {
  test('every reply with nothing in it ends, with bytes that its format ignores', async () => {
    const { call, lambda } = await deploy('ours');
    for (const [method, status, query, body] of [
      ['GET', 200, '', '\n'],
      ['HEAD', 200, '', ''],
      ['DELETE', 204, '', ''],
      ['GET', 304, '', ''],
      ['GET', 404, '', '\n'],
      ['GET', 200, 'body=late&type=application/json', '\n'],
      ['GET', 200, `body=late&${FRAMES}`, '\x01\0\0\0\0\0\0\0'],
      ['GET', 200, `body=late&${FRAMES}&details`, '\n'],
      ['GET', 200, 'body=late&type=application/vnd.docker.raw-stream', '\r'],
    ] as const) {
      const reply = await call(`status=${status}&${query}`, method);
      expect([reply.statusCode, reply.headers['api-version'], await text(reply)]).toEqual([status, '1.47', body]);
    }
    // The runtime would have ended its process over a stream that was left unfinished.
    expect(lambda.counts.coldStarts).toBe(1);
  });

  test.each([200, 204])('without those bytes, a %i holds its connection for ever', async (status) => {
    const { call, concurrency } = await deploy('unpadded');
    (await call(`status=${status}`)).on('error', () => undefined).resume();
    await eventually('the function has ended', () => expect(concurrency.running).toBe(0));
    expect(await Promise.race([call('').catch(String), sleep(1000, 'no answer')])).toBe('no answer');
  });

  test('a quiet stream is kept alive, and counts against the quota after its client has left', async () => {
    const { call, concurrency } = await deploy('ours');
    concurrency.quota = 1;
    const reply = await call('body=endless&type=application/json');
    expect(String((await once(reply, 'data'))[0]).trim()).toBe('');
    reply.destroy();
    await sleep(1500);
    expect((await call('')).statusCode).toBe(429);
  });

  test('a body that breaks does not pass for whole, and the next call is served', async () => {
    const { call } = await deploy('ours');
    await expect(text(await call('body=broken'))).rejects.toThrow('aborted');
    expect((await call('status=201')).statusCode).toBe(201);
  });
});
