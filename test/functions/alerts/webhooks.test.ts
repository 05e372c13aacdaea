import { describe, expect, test } from 'vitest';
import { WEBHOOKS_API, WebhookReply } from '../../../core/protocol/alerts.ts';
import { alertStateKey, messageKey } from '../../../functions/alerts/records.ts';
import { type SimCluster, simulate } from '../../support/sim/cluster.ts';
import { isSigned, Receiver } from '../../support/sim/receiver.ts';

const list = async ({ docker }: SimCluster) => WebhookReply.array().parse(await docker.get(WEBHOOKS_API));
const tryOut = ({ docker }: SimCluster, name = 'ops') => docker.ok('POST', `${WEBHOOKS_API}/${name}/test`);

/** With no node, a service is short until it is removed. */
async function makeNews(cluster: SimCluster, name: string) {
  await cluster.docker.create(name);
  await cluster.advance(70);
}

async function withReceiver() {
  const cluster = await simulate({ nodes: 0 });
  return { cluster, receiver: await new Receiver(cluster, 'ops').add() };
}

describe('a delivery', () => {
  test('is signed, and is retried in order under one ID through a restart', async () => {
    const { cluster, receiver } = await withReceiver();
    receiver.answer = () => ({ status: 503, body: 'no /T0PSECRET here' });
    await makeNews(cluster, 'a');
    await makeNews(cluster, 'b');
    expect(await list(cluster)).toMatchObject([
      { Host: 'ops.test', Waiting: 2, Last: { Delivered: false, Answer: '503 Service Unavailable' } },
    ]);
    const { tries } = receiver;
    expect(tries.slice(1).map(({ at }, index) => Math.round((at - tries[index].at) / 1000))).toEqual([10, 20, 40]);

    await cluster.stopServer();
    await cluster.startServer();
    receiver.answer = () => ({});
    await cluster.advance(140);
    expect(receiver.heard).toEqual(['firing service-failing a', 'firing service-failing b']);
    expect(tries.map(({ id }) => id === tries[0].id)).toEqual([true, true, true, true, true, false]);
    expect(tries.filter(({ headers, body }) => !isSigned(receiver.secret, headers, body))).toEqual([]);
    expect(await list(cluster)).toMatchObject([{ Waiting: 0, Dropped: 0, Last: { Answer: '200 OK' } }]);

    const stored = Object.values(cluster.storage).flatMap((table) => [...table.range(Buffer.of(0), Buffer.of(255))]);
    const seen =
      stored.map(({ value }) => String(value)).join() + JSON.stringify([cluster.logged, await list(cluster)]);
    expect(seen).toContain('"host');
    for (const secret of ['T0PSECRET', receiver.secret]) expect(seen).not.toContain(secret);
  });

  test('to a receiver that never answers delays no other', async () => {
    const { cluster, receiver } = await withReceiver();
    await new Receiver(cluster, 'dead').add();
    cluster.internet.sites.delete('dead.test');
    await makeNews(cluster, 'a');
    await cluster.advance(1);
    const [{ timestamp }] = receiver.messages;
    expect(receiver.tries[0].at - Date.parse(timestamp)).toBeLessThan(100);
    expect((await list(cluster))[0].Last?.Answer).toBe('cannot reach dead.test: no connection within 3 s');
  });

  test.each([
    { why: 'a day old', count: 3, ageMs: (number: number) => (number < 3 ? 25 * 3600_000 : 0), first: 3 },
    { why: 'behind fifty newer ones', count: 53, ageMs: () => 0, first: 4 },
  ])('is dropped when it is $why', async ({ count, ageMs, first }) => {
    const { cluster, receiver } = await withReceiver();
    for (let number = 1; number <= count; number++) {
      await cluster.context.store.write((commit) => {
        const at = cluster.clock.now() - ageMs(number);
        commit.overwrite(messageKey(number), { id: `${number}`, number, at, body: '{}' });
        commit.overwrite(alertStateKey, { tracked: [], ended: [], sent: number, sentAt: at });
      });
    }
    await cluster.advance(10);
    expect(receiver.tries.map(({ id }) => +id)).toEqual(
      Array.from({ length: count - first + 1 }, (_, at) => first + at),
    );
    expect(await list(cluster)).toMatchObject([{ Waiting: 0, Dropped: first - 1 }]);
  });

  test.each([
    [307, '/moved', true],
    [302, '/login', false],
    [307, 'https://other.test/', false],
  ])('that gets a %i to %s is followed: %s', async (status, location, Delivered) => {
    const { cluster, receiver } = await withReceiver();
    const other = new Receiver(cluster, 'other');
    receiver.answer = () => (receiver.tries.length === 0 ? { status, headers: { location } } : {});
    expect(await tryOut(cluster)).toMatchObject({ Delivered });
    expect([receiver.messages.length, other.tries]).toEqual([Number(Delivered), []]);
  });

  test('is refused once the name leads to loopback, unless the host is allowed', async () => {
    const { cluster } = await withReceiver();
    cluster.internet.dns.set('ops.test', ['127.0.0.1']);
    expect(await tryOut(cluster)).toMatchObject({ Answer: expect.stringContaining('refused to call ops.test') });
    expect(cluster.internet.dialled).toEqual([]);
    cluster.context.settings.allowedRegistries = ['ops.test'];
    expect(await tryOut(cluster)).toMatchObject({ Delivered: true });
  });

  test("carries the URL's login", async () => {
    const cluster = await simulate({ nodes: 0 });
    const receiver = await new Receiver(cluster, 'ops').add('https://me:p%40ss@ops.test/');
    await tryOut(cluster);
    expect(receiver.tries[0].headers.authorization).toBe(`Basic ${btoa('me:p@ss')}`);
  });
});

test.each([
  ['new', 'http://ops.test/T0PSECRET', 400, 'starts with https://'],
  ['new', 'https://[/T0PSECRET', 400, 'starts with https://'],
  ['new', 'https://ops.test/T0PSECRET\nhttps://other.test/', 400, 'expected one URL'],
  ['new', 'https://127.0.0.1/T0PSECRET', 400, 'list it with --allow-registry'],
  ['https://ops.test/T0PSECRET', 'new', 400, 'Name: expected up to 64 letters'],
  ['OPS', 'https://ops.test/T0PSECRET', 409, 'already exists'],
])('adding %j at %j is refused without quoting the URL', async (Name, URL, status, message) => {
  const { cluster } = await withReceiver();
  const reply = await cluster.docker.call('POST', WEBHOOKS_API, { Name, URL });
  expect(reply).toMatchObject({ status, body: { message: expect.stringContaining(message) } });
  expect(JSON.stringify(reply.body)).not.toContain('T0PSECRET');
});

test('there may be eight webhooks, and removing them leaves nothing stored', async () => {
  const cluster = await simulate({ nodes: 0 });
  const names = [...'abcdefgh'];
  for (const name of names) await new Receiver(cluster, name).add();
  await expect(new Receiver(cluster, 'i').add()).rejects.toThrow('a cluster can have 8 webhooks');
  await makeNews(cluster, 'web');
  for (const name of names) await cluster.docker.ok('DELETE', `${WEBHOOKS_API}/${name}`);
  await cluster.advance(70);
  expect(cluster.storedKeys().filter((key) => /webhook|alert|loose/.test(key))).toEqual([]);
  expect((await cluster.context.cluster.read()).value.webhooks).toBeUndefined();
});
