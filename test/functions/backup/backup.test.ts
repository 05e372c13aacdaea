import { describe, expect, test, vi } from 'vitest';
import { newKeys, readArchive, writeArchive } from '../../../cli/backup/archive.ts';
import { restoreSnapshot, takeSnapshot, withRetries } from '../../../cli/backup/transfer.ts';
import { Refusal } from '../../../cli/client/cluster.ts';
import { PROBES } from '../../../core/protocol/probe.ts';
import { WritesPaused } from '../../../functions/runtime/pause.ts';
import { simulate } from '../../support/sim/cluster.ts';
import { autoscaled, Load } from '../../support/sim/load.ts';
import { seededRandom } from '../../support/sim/random.ts';
import { isSigned, Receiver } from '../../support/sim/receiver.ts';

const PASSPHRASE = 'correct horse';
const keys = newKeys(PASSPHRASE, seededRandom(1));
const MARKER = 'marker-of-a-secret';

/** `onCall` is told each path before the call is made. */
const poster =
  (cluster, onCall = async (_path) => {}) =>
  async (path, body, reply) => {
    await onCall(path);
    return reply.parse(await cluster.docker.ok('POST', path, body));
  };

/** Time passes only when the backup waits. */
const impatient = ({ clock }) => ({
  now: () => clock.now(),
  after: (ms, done) => {
    void clock.advance(ms).then(done);
    return () => {};
  },
});
const backUp = (cluster, onCall) => takeSnapshot(poster(cluster, onCall), keys, impatient(cluster));

async function inUse() {
  const cluster = await simulate();
  const { docker } = cluster;
  const SecretID = (await docker.ok('POST', '/secrets/create', { Name: 'key', Data: btoa(MARKER) })).ID;
  const ContainerSpec = { Secrets: [{ SecretID, SecretName: 'key', File: { Name: 'key' } }] };
  await docker.create('web', { replicas: 6, TaskTemplate: { ContainerSpec, RestartPolicy: { Delay: 0 } } });
  await cluster.advance(1);
  return cluster;
}

describe('a restore', () => {
  test("brings back a webhook's URL and secret", async () => {
    const cluster = await simulate({ nodes: 0 });
    const receiver = await new Receiver(cluster, 'ops').add();
    const snapshot = await backUp(cluster);
    await cluster.replaceServer();
    await restoreSnapshot(poster(cluster), snapshot, keys);
    await cluster.docker.create('web');
    await cluster.advance(130);
    expect(receiver.tries.map(({ headers, body }) => isSigned(receiver.secret, headers, body))).toEqual([true]);
  });

  test('carries on a schedule, a drain and an autoscaled count', async () => {
    const cluster = await simulate({ nodes: 0 });
    const [load, { docker }] = [new Load(cluster), cluster];
    await cluster.addNode();
    cluster.defineImage('job:1', { exitCode: 0, runMs: 1000 });
    load.milliCpus = 190;
    await docker.create('web', autoscaled(2, 8));
    const Labels = { 'starling.cron': '*/5 * * * *' };
    await docker.create('job', { image: 'job:1', Mode: { ReplicatedJob: {} }, Labels });
    await cluster.advance(80);
    await docker.ok('POST', '/starling/nodes/n1/drain');
    const snapshot = await backUp(cluster);
    await cluster.replaceServer();
    await restoreSnapshot(poster(cluster), snapshot, keys);
    await cluster.advance(30);
    expect(await cluster.docker.replicas('web')).toBe('4/4');

    load.milliCpus = 290;
    await cluster.addNode();
    await cluster.advance(240);
    expect((await cluster.docker.get('/starling/nodes/n1/drain')).State).toBe('empty');
    expect(await cluster.docker.replicas('web')).toBe('6/6');
    expect((await cluster.docker.tasks('job')).map(({ Status }) => Status.State)).toEqual(['complete']);
  });

  test('under another cluster key brings everything back, and agents that come one by one restart nothing', async () => {
    const cluster = await inUse();
    const { Token } = await cluster.docker.ok('POST', '/starling/tokens', { Name: 'ci', Role: 'read-only' });
    const view = () => Promise.all(['/services', '/tasks', '/secrets'].map((path) => cluster.docker.get(path)));
    const [before, snapshot] = [await view(), await backUp(cluster)];
    expect(JSON.stringify(snapshot)).not.toMatch(new RegExp(`${MARKER}|${btoa(MARKER)}`));

    for (const node of cluster.nodes) await node.stop();
    await cluster.replaceServer();
    await restoreSnapshot(poster(cluster), snapshot, keys);
    expect(await view()).toEqual(before);
    for (const node of cluster.nodes) {
      await cluster.advance(300);
      expect((await cluster.docker.get(`/nodes/${node.id}`)).Status.State).toBe('unknown');
      await node.start();
    }
    await cluster.advance(60);
    expect([cluster.starts, cluster.spread()]).toEqual([6, [2, 2, 2]]);
    expect(await cluster.clientWith(Token).replicas('web')).toBe('6/6');

    await cluster.docker.scale('web', 7);
    expect(cluster.running().map(({ files }) => String(files[0].content))).toEqual(Array(7).fill(MARKER));
  });

  test('takes no node for ready, however the clock ticks meanwhile', async () => {
    const cluster = await inUse();
    const snapshot = await backUp(cluster);
    for (const node of cluster.nodes) await node.stop();
    await cluster.replaceServer();
    let now = cluster.clock.now();
    const ticking = vi.spyOn(cluster.clock, 'now').mockImplementation(() => now++);
    await restoreSnapshot(poster(cluster), snapshot, keys);
    ticking.mockRestore();
    await cluster.advance(120);
    expect((await cluster.docker.get('/nodes')).map(({ Status }) => Status.State)).toEqual(Array(3).fill('unknown'));
  });

  test('of an older state takes agents that never stopped back to it', async () => {
    const cluster = await inUse();
    const snapshot = await backUp(cluster);
    await cluster.docker.create('later', { replicas: 3 });
    await cluster.docker.scale('web', 3);
    await cluster.replaceServer();
    await restoreSnapshot(poster(cluster), snapshot, keys);
    await cluster.advance(30);
    expect([cluster.running('web').length, cluster.running('later').length]).toEqual([6, 0]);
  });

  test('that was interrupted acts on nothing, and can be run again', async () => {
    const cluster = await inUse();
    const snapshot = await backUp(cluster);
    await cluster.replaceServer();
    const failAtEnd = async (path) => expect(path).not.toMatch(/end$/);
    await expect(restoreSnapshot(poster(cluster, failAtEnd), snapshot, keys)).rejects.toThrow();
    await cluster.advance(120);
    await expect(cluster.docker.create('new')).rejects.toThrow(/503 .*run `starling restore` again/);
    await restoreSnapshot(poster(cluster), snapshot, keys);
    await cluster.advance(30);
    expect([cluster.starts, await cluster.docker.replicas('web')]).toEqual([6, '6/6']);
  });

  test("neither minds the probe of an interrupted `starling doctor`, nor brings the old cluster's along", async () => {
    const cluster = await inUse();
    await cluster.docker.ok('POST', PROBES);
    const snapshot = await backUp(cluster);
    await cluster.replaceServer();
    const { id } = await cluster.docker.ok('POST', PROBES);
    await restoreSnapshot(poster(cluster), snapshot, keys);
    expect(cluster.storedKeys().filter((key) => key.startsWith('iprobes'))).toEqual([expect.stringContaining(id)]);
  });

  test('is refused by a cluster that is in use, and by one that is too old for it', async () => {
    const cluster = await inUse();
    const snapshot = await backUp(cluster);
    await expect(restoreSnapshot(poster(cluster), snapshot, keys)).rejects.toThrow(/409 .*has been used/);
    await cluster.docker.scale('web', 1);
    const items = snapshot.items.map((item) => ({ ...item, data: item.data.replace('"format":1', '"format":3') }));
    await expect(restoreSnapshot(poster(cluster), { ...snapshot, items }, keys)).rejects.toThrow(/400 .*format 3/);
  });
});

describe('on a bad connection', () => {
  const broken = (code) => new Error('Cannot reach it.', { cause: Object.assign(new Error(code), { code }) });
  const patient = (cluster, post) => withRetries(post, { clock: impatient(cluster), random: () => 0 }, () => {});

  /** Each call is refused twice, and then runs twice because its reply is lost. */
  function unreliable(cluster) {
    let calls = 0;
    return patient(cluster, async (...call) => {
      const turn = calls++ % 4;
      if (turn < 2) throw new Refusal([429, 502][turn], 'busy');
      const reply = await poster(cluster)(...call);
      if (turn === 2) throw broken('ECONNRESET');
      return reply;
    });
  }

  test('a backup and its restore come through whole, and restart nothing', async () => {
    const cluster = await inUse();
    const view = () => Promise.all(['/services', '/tasks', '/secrets'].map((path) => cluster.docker.get(path)));
    const before = await view();
    const snapshot = await takeSnapshot(unreliable(cluster), keys, impatient(cluster));
    await cluster.replaceServer();
    await restoreSnapshot(unreliable(cluster), snapshot, keys);
    await cluster.advance(30);
    expect([await view(), cluster.starts]).toEqual([before, 6]);
  });

  test.each([
    ['a refusal', new Refusal(409, 'no'), 1],
    ['a server that was never there', broken('ECONNREFUSED'), 1],
    ['a server that stays broken', new Refusal(500, 'no'), 15],
  ])('%s is given up', async (_, error, calls) => {
    const post = vi.fn().mockRejectedValue(error);
    await expect(patient(await simulate({ nodes: 0 }), post)('/')).rejects.toBe(error);
    expect(post).toHaveBeenCalledTimes(calls);
  });

  test('a value that has gone with its owner is not waited for', async () => {
    const { docker } = await simulate({ nodes: 0 });
    const body = { id: 'a'.repeat(25), key: keys.values.toString('base64') };
    expect(await docker.call('POST', '/starling/backup/value', body)).toMatchObject({ status: 404 });
  });

  test('a restore that died before it had found the cluster unused looks again', async () => {
    const cluster = await inUse();
    const snapshot = await backUp(cluster);
    await cluster.replaceServer();
    const { pause } = cluster.context;
    vi.spyOn(pause, 'untilAllKnow').mockRejectedValueOnce(new WritesPaused(false));
    await expect(restoreSnapshot(poster(cluster), snapshot, keys)).rejects.toThrow('503');
    const late = snapshot.items.find(({ pk }) => pk === 'secrets');
    await cluster.ports.state.commit([{ kind: 'put', item: late, expect: 'absent' }]);
    await expect(restoreSnapshot(poster(cluster), snapshot, keys)).rejects.toThrow(/409 .*has been used/);
    expect(await pause.read()).toBeUndefined();
  });

  test('a backup of a half-restored cluster is refused for good', async () => {
    const cluster = await inUse();
    const saved = (await backUp(cluster)).items.find(({ pk }) => pk === 'cluster');
    await cluster.replaceServer();
    await cluster.docker.ok('POST', '/starling/restore/begin', { cluster: saved });
    expect(await cluster.docker.call('POST', '/starling/backup/page', { pause: false })).toMatchObject({ status: 409 });
  });
});

describe('a backup', () => {
  const scaler = (cluster, outcomes) => async (path) => {
    if (!path.endsWith('/page')) return;
    outcomes.push(
      await cluster.docker.scale('web', 7 + outcomes.length).then(
        () => 'done',
        ({ message }) => message,
      ),
    );
  };

  test('pauses a cluster that keeps changing, and only for as long as it takes', async () => {
    const cluster = await inUse();
    const outcomes = [];
    const { items } = await backUp(cluster, scaler(cluster, outcomes));
    expect(outcomes).toEqual(['done', 'done', 'done', expect.stringMatching(/503 .*while a backup is taken/)]);
    expect(items.filter(({ pk }) => pk.startsWith('tasks#'))).toHaveLength(9);
    await cluster.docker.scale('web', 1);
    expect(cluster.running()).toHaveLength(1);
  });

  test('that dies while pausing holds the cluster up for twenty seconds at most', async () => {
    const cluster = await inUse();
    await cluster.docker.ok('POST', '/starling/backup/page', { pause: true });
    await cluster.exit((await cluster.docker.running('web'))[0], 1);
    await cluster.advance(15);
    expect(cluster.running()).toHaveLength(5);
    await cluster.advance(15);
    expect(cluster.running()).toHaveLength(6);
  });

  test('as a file opens only whole, and with its passphrase', async () => {
    const snapshot = await backUp(await inUse());
    const file = writeArchive(snapshot, keys, seededRandom(2));
    expect(file.includes('web')).toBe(false);
    expect(readArchive(file, PASSPHRASE).snapshot).toEqual(snapshot);
    expect(() => readArchive(file, 'wrong horse')).toThrow(/passphrase is wrong/);
    expect(() => readArchive(file.subarray(0, -1), PASSPHRASE)).toThrow(/cut short/);
    expect(() => readArchive(Buffer.from('services:\n'), PASSPHRASE)).toThrow(/not a Starling backup/);
    expect(() => readArchive(Buffer.from('{"starling":"backup","format":2,"salt":""}\n'), PASSPHRASE)).toThrow(
      /format 2/,
    );
  });
});
