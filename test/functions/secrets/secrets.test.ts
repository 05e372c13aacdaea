import { randomBytes } from 'node:crypto';
import { describe, expect, test, vi } from 'vitest';
import { valueChunks } from '../../../functions/secrets/records.ts';
import { readValue, withDeposit } from '../../../functions/secrets/vault.ts';
import type { MemoryStorage } from '../../support/memory-storage.ts';
import { type SimCluster, simulate } from '../../support/sim/cluster.ts';
import { serviceSpec } from '../../support/sim/docker.ts';

const base64 = (data: string | Buffer) => Buffer.from(data).toString('base64');
const GOLANG = { Templating: { Name: 'golang' } };
const itemsOf = (storage: MemoryStorage) =>
  [...storage.range(Buffer.of(0), Buffer.of(255))].map(({ key, value }) => `${key} ${value}`);
const chunksIn = ({ storage }: SimCluster) => itemsOf(storage.auxiliary).filter((item) => item.includes('values#'));
const auth = (login: object) => ({ 'X-Registry-Auth': base64(JSON.stringify(login)) });

/** Creates one, and gives a reference to it. */
async function make({ docker }: SimCluster, kind: 'Secret' | 'Config', Name: string, data: string | Buffer, more = {}) {
  const { ID } = await docker.ok('POST', `/${kind.toLowerCase()}s/create`, { Name, Data: base64(data), ...more });
  return { [`${kind}ID`]: ID, [`${kind}Name`]: Name, File: { Name } };
}

const using = (ContainerSpec: object) => ({ TaskTemplate: { ContainerSpec } });
const refusal = (status: number, message: RegExp) => ({ status, body: { message: expect.stringMatching(message) } });

describe.each([
  ['Secret', '/secrets', 511_999],
  ['Config', '/configs', 1_023_999],
] as const)('%s', (kind, path, largest) => {
  test('is listed, inspected, relabelled and removed', async () => {
    const sim = await simulate({ nodes: 0 });
    const { docker } = sim;
    await make(sim, kind, 'db.key', 'one', { Labels: { a: '1' } });
    await make(sim, kind, 'db.key2', 'two');
    const names = async (filters) => (await docker.get(path, filters)).map(({ Spec }) => Spec.Name).sort();
    expect(await names({ name: ['db'] })).toEqual(['db.key', 'db.key2']);
    expect(await names({ names: ['db.key'] })).toEqual(['db.key']);
    expect(await names({ label: ['a=1'] })).toEqual(['db.key']);
    const { ID, Spec } = await docker.get(`${path}/db.key`);
    expect(Spec).toEqual({ Name: 'db.key', Labels: { a: '1' }, Data: kind === 'Config' ? base64('one') : undefined });

    const update = (version: number, spec: object) =>
      docker.call('POST', `${path}/${ID}/update?version=${version}`, { Name: 'db.key', ...spec });
    expect((await update(1, { Data: base64('one') })).status).toBe(200);
    expect((await update(2, { Labels: { b: '2' } })).status).toBe(200);
    expect(await update(2, {})).toMatchObject(refusal(500, /out of sequence$/));
    for (const change of [{ Data: base64('eno') }, { Name: 'other' }, GOLANG]) {
      expect(await update(3, change)).toMatchObject(refusal(400, /only updates to Labels/));
    }
    expect(await names({ label: ['b'] })).toEqual(['db.key']);

    expect((await docker.call('DELETE', `${path}/${ID.slice(0, 9)}`)).status).toBe(204);
    expect((await docker.call('GET', `${path}/db.key`)).status).toBe(404);
    expect(chunksIn(sim)).toHaveLength(1);
  });

  test('a bad one is refused, and leaves nothing behind', async () => {
    const sim = await simulate({ nodes: 0 });
    await make(sim, kind, 'taken', 'x');
    for (const [spec, status, message] of [
      [{ Name: 'TAKEN' }, 409, /already exists/],
      [{ Name: 'a/b' }, 400, /invalid name/],
      [{ Data: '' }, 400, /larger than 0/],
      [{ Data: base64(Buffer.alloc(largest + 1)) }, 400, /less than/],
      [{ Data: 'not base64!!' }, 400, /^Data must be base64$/],
      [{ Driver: { Name: 'vault' } }, 501, /drivers are not supported/],
      [{ Templating: { Name: 'jinja' } }, 400, /use golang/],
      [{ Data: base64('{{if}}'), ...GOLANG }, 400, /line 1/],
    ] as const) {
      const reply = await sim.docker.call('POST', `${path}/create`, { Name: 'new', Data: 'eA==', ...spec });
      expect(reply).toMatchObject(refusal(status, message));
    }
    expect(chunksIn(sim)).toHaveLength(1);
  });

  test('the largest reaches its task, and cannot be removed before its service', async () => {
    const sim = await simulate({ nodes: 1 });
    const data = randomBytes(largest);
    const reference = {
      ...(await make(sim, kind, 'big', data)),
      File: { Name: 'a/b', UID: '7', GID: '8', Mode: 0o400 },
    };
    await sim.docker.create('web', using({ [`${kind}s`]: [reference] }));
    const [{ content, ...file }] = sim.running('web')[0].files;
    expect(content.equals(data)).toBe(true);
    expect(file).toEqual({ path: kind === 'Secret' ? '/run/secrets/a/b' : '/a/b', uid: 7, gid: 8, mode: 0o400 });
    expect(await sim.docker.call('DELETE', `${path}/big`)).toMatchObject(
      refusal(400, /'big' is in use .* service: web/),
    );
    await sim.docker.ok('DELETE', '/services/web');
    await sim.docker.ok('DELETE', `${path}/big`);
    expect(chunksIn(sim)).toEqual([]);
  });
});

test('a service with a bad reference or template is refused', async () => {
  const sim = await simulate({ nodes: 0 });
  const key = await make(sim, 'Secret', 'key', 'x');
  for (const [container, message] of [
    [{ Secrets: [{ ...key, SecretName: 'other' }] }, /secret not found: other/],
    [{ Secrets: [{ ...key, SecretID: 'x'.repeat(2000) }] }, /secret not found: key/],
    [{ Configs: [{ ConfigID: key.SecretID, ConfigName: 'key', File: key.File }] }, /config not found: key/],
    [{ Secrets: [{ ...key, File: {} }] }, /must name a file/],
    [{ Secrets: [{ ...key, File: { Name: 'a', UID: 'root' } }] }, /must be numbers/],
    [{ Secrets: [key, { ...key, File: { Name: '/run/secrets/./key' } }] }, /conflicting target/],
    [{ Env: ['A={{.Nope}}'] }, /expanding env A failed/],
    [{ Hostname: '{{.Service.Labels.x}}' }, /read labels with index/],
  ] as const) {
    const reply = await sim.docker.call('POST', '/services/create', serviceSpec('web', using(container)));
    expect(reply).toMatchObject(refusal(400, message));
  }
});

test('templates are expanded for each task, and one that fails there rejects it', async () => {
  const sim = await simulate({ nodes: 1 });
  const Secrets = [await make(sim, 'Secret', 'key', 'hush')];
  const Configs = [await make(sim, 'Config', 'conf', '{{env "WHO"}}:{{secret "key"}}', GOLANG)];
  await sim.docker.create('web', {
    replicas: 2,
    ...using({ Secrets, Configs, Env: ['WHO={{.Node.Hostname}}.{{.Task.Slot}}'] }),
  });
  expect(
    sim
      .running('web')
      .map(({ files }) => String(files[1].content))
      .sort(),
  ).toEqual(['n1.1:hush', 'n1.2:hush']);
  await sim.docker.create('bare', using({ Configs }));
  await sim.advance(0);
  expect((await sim.docker.tasks('bare'))[0].Status).toMatchObject({
    State: 'rejected',
    Err: expect.stringMatching(/no secret with that target: "key"/),
  });
});

test('a node gets only what its own live task names', async () => {
  const sim = await simulate({ nodes: 2 });
  const [named, other] = [await make(sim, 'Secret', 'named', 'x'), await make(sim, 'Secret', 'other', 'y')];
  await sim.docker.create('web', using({ Secrets: [named] }));
  const [task] = await sim.docker.tasks('web');
  const own = sim.node(task.NodeID);
  const ask = async (token: string | undefined, what: string) =>
    (await sim.clientWith(token).call('GET', `/agent/v1/tasks/${task.ID}/${what}`)).status;
  for (const what of [`files/${named.SecretID}`, 'login']) {
    expect(await ask(own.secret, what)).toBe(200);
    expect(await ask(sim.nodes.find((node) => node !== own)?.secret, what)).toBe(404);
    expect(await ask(undefined, what)).toBe(401);
  }
  expect(await ask(own.secret, `files/${other.SecretID}`)).toBe(404);
  await sim.exit(task, 1);
  expect(await ask(own.secret, `files/${named.SecretID}`)).toBe(404);
});

test('no value reaches a queue, the feed, a log, a reply, a table or a disk', async () => {
  const sim = await simulate({ nodes: 2 });
  const { docker } = sim;
  const marker = 'Zq7marker9Xw';
  const seen: unknown[] = [];
  sim.ports.state.onChange((changes) => seen.push(changes));
  const sent = vi.spyOn(sim.queues, 'send');
  const woken = vi.spyOn(sim.queues, 'wake');

  const Secrets = [await make(sim, 'Secret', 'key', marker)];
  const Configs = [await make(sim, 'Config', 'bad', '{{secret (secret "key")}}', GOLANG)];
  await docker.ok('POST', '/services/create', serviceSpec('web', using({ Secrets })), auth({ password: marker }));
  await docker.create('broken', using({ Secrets, Configs }));
  await docker.setImage('web', 'app:2');
  await sim.advance(10);
  expect(sim.running('web')).toMatchObject([
    { image: 'app:2', login: { password: marker }, files: [{ content: Buffer.from(marker) }] },
  ]);

  for (const body of [
    `{"Data":${marker}}`,
    { Name: 'a', Data: `${marker}!` },
    { Name: 'a', Data: base64(`{{${marker}}}`), ...GOLANG },
  ]) {
    const reply = await docker.call('POST', '/secrets/create', body);
    expect(reply.status).toBe(400);
    seen.push(reply.body);
  }
  for (const path of ['/secrets', '/secrets/key', '/configs', '/services', '/tasks']) seen.push(await docker.get(path));
  expect(sent).toHaveBeenCalled();
  seen.push(sent.mock.calls, woken.mock.calls, sim.logged, itemsOf(sim.storage.state), itemsOf(sim.storage.auxiliary));
  seen.push(sim.nodes.map(({ disk }) => [...disk.documents.values()]));
  // Base64 spells a text in three ways, by where it starts.
  const spellings = [0, 1, 2].map((skip) => base64(marker.slice(skip, skip + 9)));
  for (const spelling of [marker.slice(0, 8), ...spellings]) expect(JSON.stringify(seen)).not.toContain(spelling);
});

test('a chunk given to another owner does not decrypt', async () => {
  const sim = await simulate({ nodes: 0 });
  const [a, b] = [await make(sim, 'Secret', 'a', 'x'), await make(sim, 'Secret', 'b', 'y')];
  const { auxiliary } = sim.context;
  const [chunk] = await auxiliary.list(valueChunks(a.SecretID));
  await auxiliary.write((commit) => commit.overwrite(valueChunks(b.SecretID).at('0'), chunk.value));
  await expect(readValue(sim.context, b.SecretID)).rejects.toThrow(/cannot decrypt/);
});

test('a value whose function died before committing its owner is erased, and cannot be adopted then', async () => {
  const sim = await simulate({ nodes: 0 });
  const deposit = await new Promise((resolve) => {
    void withDeposit(sim.context, Buffer.from('x'), (made) => new Promise(() => resolve(made)));
  });
  await sim.advance(15 * 60);
  expect(chunksIn(sim)).toHaveLength(1);
  await sim.advance(7 * 60);
  expect(chunksIn(sim)).toEqual([]);
  await expect(sim.context.store.write(deposit.adopt)).rejects.toThrow(/changed/);
});

test.each(['create', 'remove'] as const)('a %s that is overtaken just before its commit loses', async (slow) => {
  const sim = await simulate({ nodes: 0 });
  const Secrets = [await make(sim, 'Secret', 'key', 'x')];
  const calls = {
    create: () => sim.docker.call('POST', '/services/create', serviceSpec('web', using({ Secrets }))),
    remove: () => sim.docker.call('DELETE', '/secrets/key'),
  };
  const { state } = sim.ports;
  const commit = state.commit.bind(state);
  vi.spyOn(state, 'commit').mockImplementationOnce(async (writes) => {
    expect((await calls[slow === 'create' ? 'remove' : 'create']()).status).toBeLessThan(300);
    return commit(writes);
  });
  expect(await calls[slow]()).toMatchObject(refusal(400, slow === 'create' ? /not found: key/ : /in use/));
});

test('a removal whose query misses a new service is refused all the same', async () => {
  const sim = await simulate({ nodes: 0 });
  await sim.docker.create('web', using({ Secrets: [await make(sim, 'Secret', 'key', 'x')] }));
  vi.spyOn(sim.ports.state, 'query').mockResolvedValueOnce({ items: [] });
  expect(await sim.docker.call('DELETE', '/secrets/key')).toMatchObject(refusal(400, /in use/));
});

describe('rolling back to a spec whose secret was removed', () => {
  async function updatedAway(image: string) {
    const sim = await simulate({ nodes: 1 });
    sim.defineImage('app:bad', { pullMs: 2000, pullError: 'denied' });
    const Secrets = [await make(sim, 'Secret', 'old', 'x')];
    await sim.docker.create('web', { UpdateConfig: { FailureAction: 'rollback' }, ...using({ Secrets }) });
    await sim.docker.update('web', (spec) =>
      Object.assign(spec.TaskTemplate.ContainerSpec, { Image: image, Secrets: [] }),
    );
    return sim;
  }

  test('is refused by hand', async () => {
    const sim = await updatedAway('app:2');
    await sim.advance(10);
    await sim.docker.ok('DELETE', '/secrets/old');
    await expect(sim.docker.rollBack('web')).rejects.toThrow(/400 .*secret not found: old/);
    expect(sim.running('web')).toMatchObject([{ image: 'app:2' }]);
  });

  test('pauses an update that would do so itself', async () => {
    const sim = await updatedAway('app:bad');
    await sim.docker.ok('DELETE', '/secrets/old');
    await sim.advance(30);
    expect(await sim.docker.updateStatus('web')).toMatchObject({
      State: 'paused',
      Message: expect.stringMatching(/cannot roll back: secret not found: old/),
    });
    expect([sim.running('web').length, sim.starts]).toEqual([1, 1]);
  });

  test('goes ahead while the secret is there, and holds it again', async () => {
    const sim = await updatedAway('app:bad');
    await sim.advance(30);
    expect((await sim.docker.updateStatus('web')).State).toMatch(/^rollback_(started|completed)$/);
    expect((await sim.docker.call('DELETE', '/secrets/old')).status).toBe(400);
  });
});

test('a login restarts nothing, is carried forward and rolled back, and goes with its last revision', async () => {
  const sim = await simulate({ nodes: 1 });
  const { docker } = sim;
  const send = async (headers: Record<string, string>, query = '') => {
    const { Spec, Version } = await docker.get('/services/web');
    return docker.call('POST', `/services/web/update?version=${Version.Index}${query}`, Spec, headers);
  };
  const nextLogin = async () => {
    await sim.exit((await docker.running('web'))[0], 1);
    await sim.advance(1);
    return sim.running('web')[0].login?.password;
  };
  const spec = serviceSpec('web', { TaskTemplate: { RestartPolicy: { Delay: 0 } } });
  await docker.ok('POST', '/services/create', spec, auth({ password: 'one' }));
  await send(auth({ password: 'one' }));
  expect(chunksIn(sim)).toHaveLength(1);
  await send(auth({ password: 'two' }));
  await sim.advance(10);
  expect(sim.starts).toBe(1);
  const [{ ID }] = await docker.running('web');
  expect(await sim.clientWith(sim.nodes[0].secret).get(`/agent/v1/tasks/${ID}/login`)).toEqual({
    login: { password: 'two' },
  });

  await docker.rollBack('web');
  expect(await nextLogin()).toBe('one');
  await send({}, '&registryAuthFrom=previous-spec');
  await send({}, '&registryAuthFrom=spec');
  expect(await nextLogin()).toBe('two');
  await send({ 'X-Registry-Auth': 'e30=' });
  expect(await nextLogin()).toBeUndefined();
  expect(await send({ 'X-Registry-Auth': '!!' })).toMatchObject(refusal(400, /X-Registry-Auth must be/));

  await docker.ok('DELETE', '/services/web');
  await sim.advance(5);
  expect(chunksIn(sim)).toEqual([]);
});

test.each([
  ['app:1', 'docker.io/team/other:2', 'one'],
  ['r.test/app:1', 'R.test:443/other:2', 'one'],
  ['r.test/app:1', 'r.test:5000/app:1', undefined],
  ['r.test/app:1', 'app:1', undefined],
])('when %s becomes %s, it is pulled with the password %s', async (image, next, password) => {
  const sim = await simulate({ nodes: 1 });
  await sim.docker.ok('POST', '/services/create', serviceSpec('web', { image }), auth({ password: 'one' }));
  const reply = await sim.docker.ok('POST', '/services/web/update?version=1', serviceSpec('web', { image: next }));
  expect(reply.Warnings).toEqual(password ? null : [expect.stringContaining('login for r.test was dropped')]);
  await sim.advance(10);
  expect(sim.running('web').map((each) => [each.image, each.login?.password])).toEqual([[next, password]]);

  await sim.docker.rollBack('web');
  await sim.advance(10);
  expect(sim.running('web')).toMatchObject([{ image, login: { password: 'one' } }]);
});
