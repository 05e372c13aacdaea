import { expect, test, vi } from 'vitest';
import { streamLimitAt } from '../../../core/util/concurrency.ts';
import { createApi } from '../../../functions/app/api.ts';
import { createContext } from '../../../functions/app/context.ts';
import { simulate } from '../../support/sim/cluster.ts';

const LOGS = '/services/web/logs?stdout=1';
const FOLLOW = `${LOGS}&follow=1`;

/** Each call gets a process of its own, as on Lambda. */
async function onLambda(concurrencyQuota = async () => 10) {
  const sim = await simulate({ nodes: 1 });
  await sim.docker.create('web', { replicas: 1 });
  await sim.advance(1);
  const ports = { ...sim.ports, concurrencyQuota, settings: { ...sim.ports.settings, maxStreamMs: 840_000 } };
  const call = async (path: string, init?: RequestInit) =>
    createApi(await createContext(ports), { trusted: true }).request(path, init);
  const open = (path: string, init?: RequestInit) => sim.until(call(path, init));
  /** Reads on, as Lambda does after the client has gone. */
  const follow = async (path: string) => {
    const reply = await open(path);
    const stream = { status: reply.status, ending: undefined as string | undefined };
    void reply.text().then((text) => Object.assign(stream, { ending: text }));
    return stream;
  };
  const exec = () =>
    open('/starling/exec', { method: 'POST', body: JSON.stringify({ Target: 'web', Command: ['true'] }) });
  return { sim, call, open, follow, exec };
}

test.each([
  [5, 1],
  [10, 2],
  [50, 25],
  [1000, 500],
])('a quota of %i allows %i streams', (quota, streams) => {
  expect(streamLimitAt(quota)).toBe(streams);
});

test('of ten streams that start together, two are served, and the rest are told the fix', async () => {
  const { sim, call, open, exec } = await onLambda();
  const replies = await sim.until(Promise.all(Array.from({ length: 10 }, (_, n) => call(n % 2 ? '/events' : FOLLOW))));
  expect(replies.map(({ status }) => status).sort()).toEqual([200, 200, ...Array(8).fill(429)]);

  for (const refusal of [await open(FOLLOW), await exec(), await open('/events?until=99999999999')]) {
    expect([refusal.status, refusal.headers.get('Content-Type')]).toEqual([429, 'application/json']);
    expect(await refusal.text()).toMatch(/serves 2 followed logs.*try again in 30 s.*Concurrent executions/);
  }
  // What ends by itself needs no place, and a bad request is told what is wrong with it.
  expect((await open(LOGS)).status).toBe(200);
  expect((await open(`/events?until=${Math.floor(sim.clock.now() / 1000)}`)).status).toBe(200);
  expect((await open('/events', { method: 'HEAD' })).status).toBe(200);
  expect((await open('/services/absent/logs?stdout=1&follow=1')).status).toBe(404);
});

test('a new stream takes the place of the oldest follower, which says why it ends', async () => {
  const { sim, follow } = await onLambda();
  const oldest = await follow(FOLLOW);
  await sim.advance(1);
  const second = await follow('/events');
  await sim.advance(30);
  const newest = await follow(FOLLOW);
  await sim.advance(3);
  expect(oldest.ending).toMatch(/a newer stream has taken the place.*--since/);
  expect([second, newest]).toEqual(Array(2).fill({ status: 200, ending: undefined }));

  // The one that ended did not free the place that it had lost.
  expect([(await follow(FOLLOW)).status, (await follow(FOLLOW)).status]).toEqual([200, 429]);
});

test('a follower whose reader has stalled is cut off when it loses its place', async () => {
  const { sim, open, follow } = await onLambda(async () => 9);
  const [{ log }] = sim.node('n1').engine.running();
  log.write('one\n');
  const stalled = (await open(FOLLOW)).body.getReader();
  const broken = stalled.closed.catch(({ message }) => message);
  await sim.until(stalled.read());
  await sim.advance(30);
  await follow('/events');
  await sim.advance(15);
  expect(await broken).toContain('a newer stream has taken the place');
  expect(log.readers).toBe(0);
});

test('a command keeps its place until it ends, or until its function must have died', async () => {
  const { sim, open, exec } = await onLambda(async () => 9);
  await sim.until((await exec()).text());
  await sim.until((await open(FOLLOW)).body.cancel());
  expect((await exec()).status).toBe(200);
  await sim.advance(800);
  expect((await open(FOLLOW)).status).toBe(429);
  await sim.advance(41);
  expect((await open(FOLLOW)).status).toBe(200);
});

test("a quota that cannot be read is taken for a new account's, and a raised one holds at once", async () => {
  const quota = vi.fn<() => Promise<number>>().mockRejectedValue(new Error('denied'));
  const { open } = await onLambda(quota);
  const status = async () => (await open('/events')).status;
  expect([await status(), await status(), await status()]).toEqual([200, 200, 429]);
  expect(await (await open('/starling/probes/quota')).json()).toEqual({
    message: 'Lambda did not tell the quota: denied',
  });
  quota.mockResolvedValue(1000);
  expect(await status()).toBe(200);
});
