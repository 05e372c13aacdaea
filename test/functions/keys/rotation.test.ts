import { createHmac } from 'node:crypto';
import { expect, test } from 'vitest';
import { newKeys } from '../../../cli/backup/archive.ts';
import { restoreSnapshot, takeSnapshot } from '../../../cli/backup/transfer.ts';
import { sleep, systemClock } from '../../../core/util/clock.ts';
import { deriveKey, unseal } from '../../../core/util/seal.ts';
import { createContext } from '../../../functions/app/context.ts';
import { beginRotation, continueRotation } from '../../../functions/keys/rotation.ts';
import { revealKeys } from '../../../functions/networks/directory.ts';
import { storePacked, unpack } from '../../../functions/requests/packing.ts';
import { chunkKey, requestKey } from '../../../functions/requests/records.ts';
import { relayedTunnels } from '../../../functions/requests/tunnels/relayed-tunnels.ts';
import { valueChunks } from '../../../functions/secrets/records.ts';
import { readValue, storeValue } from '../../../functions/secrets/vault.ts';
import { simulate } from '../../support/sim/cluster.ts';
import { seededRandom } from '../../support/sim/random.ts';
import { Receiver } from '../../support/sim/receiver.ts';

const FIRST_KEY = Buffer.alloc(32, 7);
const LARGE = 'x'.repeat(300_000);
const API = '/starling/cluster-key';

async function rotate({ docker }) {
  const rotation = await docker.ok('POST', `${API}/rotate`);
  while (!(await docker.ok('POST', `${API}/continue`, rotation)).isDone);
  return rotation.generation;
}

async function rotateIn(context) {
  const generation = await beginRotation(context);
  while (!(await continueRotation(context, generation)));
}

async function itemsOf(table, after) {
  const { items, next } = await table.scan(after);
  return next ? [...items, ...(await itemsOf(table, next))] : items;
}

/** The kind of each record in either table with a string that the key opens. It shares no code with the rotation. */
async function openedBy(key, { ports }) {
  const opened = [];
  for (const { pk, sk, data } of [...(await itemsOf(ports.state)), ...(await itemsOf(ports.auxiliary))]) {
    const [kind, id] = pk.split('#');
    const keys = ['stored values', 'requests', 'carried secrets'].map((use) => deriveKey(key, `starling ${use}`));
    keys.push(createHmac('sha256', key).update(`tunnel ${id}`).digest());
    const texts = data.split('"');
    const frames = Array.from({ length: 8 }, (_, number) => `client ${number}`);
    const places = [`${id}`, sk.split('#')[0], `${id}/${sk}/1`, `${id}/${sk}/2`, ...frames];
    places.push(...texts.filter((text) => /^(join|network) /.test(text)));
    const opens = (text) => keys.some((each) => places.some((at) => unseal(each, at, Buffer.from(text, 'base64'))));
    if (texts.some((text) => text.length > 36 && opens(text))) opened.push(kind);
  }
  return opened.sort();
}

const exchange = async (context, side, message) => {
  const c = { req: { text: async () => JSON.stringify(message) }, json: (reply) => reply };
  return relayedTunnels.serve(context, { id: 't', side, owner: side }, c);
};

/** A cluster with one of everything that is encrypted or derived, and a way to read it all in a new process. */
async function furnished(nodes = 0) {
  const cluster = await simulate({ nodes });
  const { docker, context } = cluster;
  const secret = (await docker.ok('POST', '/secrets/create', { Name: 'key', Data: btoa('hush') })).ID;
  const config = (await docker.ok('POST', '/configs/create', { Name: 'big', Data: btoa(LARGE) })).ID;
  await docker.ok('POST', '/networks/create', { Name: 'safe', Driver: 'overlay', Options: { encrypted: '' } });
  await new Receiver(cluster, 'ops').add();
  const put = (ref, value) => context.auxiliary.write((commit) => commit.overwrite(ref, value, 4e12));
  await storePacked(context, 'r', 'ls', (sealedParams) => put(requestKey('r'), { sealedParams }));
  await storePacked(context, 'r', 'output', (packed) => put(chunkKey('i', 'r', 0), { requestId: 'r', packed }));
  await relayedTunnels.create(context, 't', { client: 'client', node: 'node' });
  for (let number = 0; number < 6; number++) {
    await exchange(context, 'client', { taken: 0, frame: { number, data: btoa(`frame ${number}`) } });
    if (number === 2) await exchange(context, 'node', { taken: 3 });
  }

  const view = async () => {
    const fresh = await createContext(cluster.ports);
    return {
      values: [String(await readValue(fresh, secret)), String(await readValue(fresh, config)) === LARGE],
      request: await unpack(fresh, 'r', (await fresh.auxiliary.get(requestKey('r'))).value.sealedParams),
      reply: await unpack(fresh, 'r', (await fresh.auxiliary.get(chunkKey('i', 'r', 0))).value.packed),
      frames: (await exchange(fresh, 'node', { taken: 3 })).frames.map(atob),
      joinTokens: (await docker.get('/swarm')).JoinTokens,
      networkKeys: await revealKeys(fresh, (await fresh.cluster.read()).value),
    };
  };
  return { cluster, secret, view };
}

test('everything reads as before, and each old key opens nothing', async () => {
  const { cluster, secret, view } = await furnished(1);
  const [before, held] = [await view(), await openedBy(FIRST_KEY, cluster)];
  expect(held).toEqual(['inbox', 'request', ...Array(4).fill('tunnel'), ...Array(4).fill('values')]);
  expect([before.frames.length, before.networkKeys.length]).toEqual([3, 2]);
  const { joinNonces, directory, format } = (await cluster.context.cluster.read()).value;

  for (const generation of [2, 3]) {
    const old = cluster.keyring.keys.get(generation - 1);
    expect(await rotate(cluster)).toBe(generation);
    expect([...cluster.keyring.keys.keys()]).toEqual([generation]);
    expect(await openedBy(old, cluster)).toEqual([]);
    expect(await openedBy(cluster.keyring.keys.get(generation), cluster)).toEqual(['cluster', ...held]);
    expect(await view()).toEqual(before);
  }
  const record = (await cluster.context.cluster.read()).value;
  expect([format, record.format]).toEqual([1, 2]);
  for (const nonce of [...Object.values(joinNonces), ...directory.keys.map((key) => key.nonce)]) {
    expect(JSON.stringify(record)).not.toContain(nonce);
  }
  expect((await cluster.ports.auxiliary.get(requestKey('r'))).expiresAt).toBe(4e9);

  await cluster.addNode();
  const ContainerSpec = { Secrets: [{ SecretID: secret, SecretName: 'key', File: { Name: 'key' } }] };
  await cluster.docker.create('web', { replicas: 2, TaskTemplate: { ContainerSpec } });
  await cluster.advance(1);
  expect(cluster.running().map(({ files }) => String(files[0].content))).toEqual(['hush', 'hush']);
});

test('a join token that was carried over can still be rotated', async () => {
  const cluster = await simulate({ nodes: 0 });
  await rotate(cluster);
  const { JoinTokens, Spec, Version } = await cluster.docker.get('/swarm');
  await cluster.docker.ok('POST', `/swarm/update?version=${Version.Index}&rotateWorkerToken=true`, Spec);
  const { Worker, Manager } = (await cluster.docker.get('/swarm')).JoinTokens;
  expect([Worker === JoinTokens.Worker, Manager === JoinTokens.Manager]).toEqual([false, true]);
});

/** Ports of a process that dies at its nth moment, where each write has one before it and one after. */
function dyingAt(nth, ports) {
  let moments = 0;
  const pass = () => {
    if (++moments >= nth) throw new Error('killed');
  };
  const mortal = (port, ...writes) =>
    new Proxy(port, {
      get: (_, name) => {
        if (!writes.includes(name)) return port[name].bind(port);
        return async (...args) => {
          pass();
          const result = await port[name](...args);
          pass();
          return result;
        };
      },
    });
  const [state, auxiliary] = [ports.state, ports.auxiliary].map((table) => mortal(table, 'commit'));
  return { ...ports, state, auxiliary, keyring: mortal(ports.keyring, 'add', 'retireBefore') };
}

test('killed before or after any write, it loses nothing and finishes when run again', async () => {
  const { cluster, view } = await furnished();
  const before = await view();
  // This takes longer than a quiet tunnel is kept.
  cluster.ports.auxiliary.removeExpired = async () => {};
  let kills = 0;
  for (let isKilled = true; isKilled; kills++) {
    const [old] = cluster.keyring.keys.values();
    const doomed = await createContext(dyingAt(kills + 1, cluster.ports));
    const run = rotateIn(doomed).then(
      () => false,
      (error) => error.message === 'killed' || Promise.reject(error),
    );
    await cluster.advance(11);
    isKilled = await run;
    expect(await view()).toEqual(before);

    const again = rotateIn(await createContext(cluster.ports));
    await cluster.advance(11);
    await again;
    expect([cluster.keyring.keys.size, await openedBy(old, cluster)]).toEqual([1, []]);
    expect(await view()).toEqual(before);
  }
  expect(kills).toBeGreaterThan(30);
});

test('two rotations at once are one', async () => {
  const { cluster, view } = await furnished();
  const before = await view();
  expect(await Promise.all([rotate(cluster), rotate(cluster)])).toEqual([2, 2]);
  expect([await view(), await openedBy(FIRST_KEY, cluster)]).toEqual([before, []]);
});

test.each([0, 4000, 7000, 30_000])('a stale process, whose write takes %i ms, leaves nothing old', async (delayMs) => {
  const cluster = await simulate({ nodes: 0 });
  const { auxiliary } = cluster.ports;
  const commit = (writes) => sleep(cluster.clock, delayMs).then(() => auxiliary.commit(writes));
  const stale = await createContext({ ...cluster.ports, auxiliary: { get: (key) => auxiliary.get(key), commit } });
  await cluster.docker.ok('POST', `${API}/rotate`);
  await stale.keys.require({ generation: 1 });
  const writing = storeValue(stale, 'late', Buffer.from('hush'));
  await rotate(cluster);
  await cluster.until(writing);
  expect(await openedBy(FIRST_KEY, cluster)).toEqual([]);
  expect(String(await readValue(await createContext(cluster.ports), 'late'))).toBe('hush');
});

test('a value that no key opens stops it with the old key kept, until its owner is removed', async () => {
  const { cluster, secret } = await furnished();
  const damaged = { of: 1, sealed: btoa('x'.repeat(40)) };
  await cluster.context.auxiliary.write((commit) => commit.overwrite(valueChunks(secret).at('0'), damaged));
  await expect(rotate(cluster)).rejects.toThrow(`no cluster key opens the value ${secret}`);
  expect(cluster.keyring.keys.size).toBe(2);
  await cluster.docker.ok('DELETE', `/secrets/${secret}`);
  expect(await rotate(cluster)).toBe(2);
});

test('backups from before and after restore into clusters that have and have not rotated', async () => {
  const { cluster, secret } = await furnished();
  const keys = newKeys('correct horse', seededRandom(1));
  const post = async (path, body, reply) => reply.parse(await cluster.docker.ok('POST', path, body));
  const backUp = () => takeSnapshot(post, keys, { now: () => 0, after: (_, done) => systemClock.after(0, done) });
  const older = await backUp();
  await rotate(cluster);
  for (const [snapshot, isRotated] of [
    [await backUp(), false],
    [older, true],
  ]) {
    await cluster.replaceServer();
    if (isRotated) await rotate(cluster);
    await restoreSnapshot(post, snapshot, keys);
    const fresh = await createContext(cluster.ports);
    expect(String(await readValue(fresh, secret))).toBe('hush');
    expect((await fresh.cluster.read()).value.format).toBe(isRotated ? 2 : 1);
    await cluster.addNode();
    await cluster.nodes.pop().stop();
  }
});
