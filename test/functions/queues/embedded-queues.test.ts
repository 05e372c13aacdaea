import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { type Clock, systemClock } from '../../../core/util/clock.ts';
import { secureRandom } from '../../../core/util/ids.ts';
import { EmbeddedQueues } from '../../../functions/queues/embedded-queues.ts';
import { MAX_BACKLOG } from '../../../functions/queues/node-queue.ts';
import type { Work } from '../../../functions/queues/queues.ts';
import { sqsEndpoint } from '../../../infra/local/sqs-endpoint.ts';
import { VirtualClock } from '../../support/virtual-clock.ts';
import { NODE, queuesContract, removal, resync } from './queues-contract.ts';

function queuesOn(clock: Clock) {
  const queues = new EmbeddedQueues(clock, secureRandom);
  onTestFinished(() => queues.stop());
  const due: Work[] = [];
  queues.onWake((work) => due.push(work));
  return { queues, due };
}

async function serve(queues: EmbeddedQueues) {
  const server = createServer(sqsEndpoint(queues, (_, response) => response.end('the API'))).listen(0, '127.0.0.1');
  onTestFinished(() => void server.close().closeAllConnections());
  await once(server, 'listening');
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

async function simulated() {
  const clock = new VirtualClock();
  const { queues, due } = queuesOn(clock);
  const { url, credentials } = await queues.open(NODE);
  const apiUrl = await serve(queues);
  const call = (parameters: object | string, headers: Record<string, string> = {}, signal?: AbortSignal) =>
    fetch(apiUrl, {
      method: 'POST',
      signal,
      headers: {
        'X-Amz-Target': 'AmazonSQS.ReceiveMessage',
        'X-Amz-Security-Token': credentials.sessionToken,
        ...headers,
      },
      body: typeof parameters === 'string' ? parameters : JSON.stringify({ QueueUrl: url, ...parameters }),
    });
  return { clock, queues, due, call, apiUrl };
}

describe('the embedded queues', () => {
  queuesContract(async () => {
    const { queues, due } = queuesOn(systemClock);
    return { queues, apiUrl: await serve(queues), woken: async () => due };
  });

  test('an earlier timer takes the place of a later one', async () => {
    const { clock, queues, due } = await simulated();
    await queues.wake({ controller: 'unplaced' }, 5000);
    await clock.advance(1000);
    for (const delayMs of [4000, 2000, 6000]) await queues.wake({ controller: 'unplaced' }, delayMs);
    await clock.advance(2000);
    expect(due).toHaveLength(1);
    await clock.advance(10_000);
    expect(due).toHaveLength(1);
  });

  test('the backlog of a dead node is bounded, and keeps the newest', async () => {
    const { queues } = await simulated();
    for (let version = 0; version < MAX_BACKLOG.messages + 5; version++) await queues.send(NODE, resync(version));
    const poll = { max: Infinity, waitMs: 0, visibilityMs: 0 };
    const kept = await queues.receive(NODE, poll);
    expect(kept).toHaveLength(MAX_BACKLOG.messages);
    expect(kept?.[0]?.body).toBe(JSON.stringify(resync(5)));
    for (let count = 0; count < 50; count++) await queues.send(NODE, removal('x'.repeat(200_000)));
    expect(await queues.receive(NODE, poll)).toHaveLength(20);
  });

  test('a poll that was given up takes no message', async () => {
    const { queues } = await simulated();
    const abort = new AbortController();
    const poll = queues.receive(NODE, { max: 10, waitMs: 20_000, signal: abort.signal });
    abort.abort();
    await queues.send(NODE, resync(1));
    expect(await poll).toEqual([]);
    expect(await queues.receive(NODE, { max: 10, waitMs: 0 })).toHaveLength(1);
  });

  test('a poll ends with its connection', async () => {
    const { clock, queues, call } = await simulated();
    const abort = new AbortController();
    const poll = call({ WaitTimeSeconds: 20 }, {}, abort.signal);
    await vi.waitUntil(() => clock.pendingTimers === 1, 10_000);
    abort.abort();
    await expect(poll).rejects.toThrow();
    await vi.waitUntil(() => clock.pendingTimers === 0, 10_000);
    await queues.send(NODE, resync(1));
    expect((await (await call({})).json()).Messages).toHaveLength(1);
  });

  test('leaves other calls to the API', async () => {
    const { apiUrl } = await simulated();
    expect(await (await fetch(apiUrl)).text()).toBe('the API');
    expect(await (await fetch(`${apiUrl}/swarm/update`, { method: 'POST' })).text()).toBe('the API');
  });

  test('closing a queue ends the poll that waits on it', async () => {
    const { clock, queues, call } = await simulated();
    const poll = call({ WaitTimeSeconds: 20 });
    await vi.waitUntil(() => clock.pendingTimers === 1, 10_000);
    await queues.close(NODE);
    expect(await (await poll).json()).toMatchObject({ __type: 'com.amazonaws.sqs#QueueDoesNotExist' });
  });

  test('stopping leaves no timer and no poll', async () => {
    const { clock, queues } = await simulated();
    const poll = queues.receive(NODE, { max: 10, waitMs: 20_000 });
    await queues.wake({ controller: 'unplaced' }, 1000);
    queues.stop();
    await queues.wake({ controller: 'sweep' }, 1000);
    expect(await poll).toBeUndefined();
    expect(clock.pendingTimers).toBe(0);
  });

  test('access lasts an hour', async () => {
    const { clock, call } = await simulated();
    await clock.advance(3_599_999);
    expect((await call({})).status).toBe(200);
    await clock.advance(1);
    expect((await call({})).status).toBe(401);
  });

  test.each<[string, object | string, Record<string, string>, number]>([
    ['no credential', {}, { 'X-Amz-Security-Token': '' }, 401],
    ['a call that nodes do not make', { MessageBody: 'x' }, { 'X-Amz-Target': 'AmazonSQS.SendMessage' }, 400],
    ['a wait of over 20 s', { WaitTimeSeconds: 21 }, {}, 400],
    ['broken JSON', '{', {}, 400],
    ['a large body', { padding: 'x'.repeat(70_000) }, {}, 413],
  ])('refuses %s', async (_, parameters, headers, status) => {
    const { call } = await simulated();
    const reply = await call(parameters, headers);
    expect(reply.status).toBe(status);
    expect(await reply.json()).toEqual({ __type: expect.stringContaining('sqs#'), message: expect.any(String) });
  });
});
