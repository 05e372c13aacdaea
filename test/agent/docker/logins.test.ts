import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Logins, type Pull } from '../../../agent/docker/logins/logins.ts';
import { FetchFailure } from '../../../agent/engine/fetch-failure.ts';
import { readDockerConfig, readSecretLogin, serverOf } from '../../../platform/logins/formats.ts';
import { NO_SECRETS } from '../../support/fake-executor.ts';
import { eventually } from '../../support/lab/eventually.ts';
import { VirtualClock } from '../../support/virtual-clock.ts';
import { idOf, NODE_ID, recordingLog, SPEC, seededRandom } from '../fixtures.ts';

const TASK = { id: idOf('task'), nodeId: NODE_ID, genericResources: [], spec: SPEC };

let dir: string;
let clock: VirtualClock;

beforeEach(async () => {
  dir = await mkdtemp(join(tmpdir(), 'logins-'));
  clock = new VirtualClock();
  vi.stubEnv('PATH', `${dir}:/usr/bin:/bin`);
});
afterEach(async () => {
  vi.unstubAllEnvs();
  await rm(dir, { recursive: true });
});

const helper = (name: string, script: string) =>
  writeFile(join(dir, `docker-credential-${name}`), `#!/bin/sh\n${script}`, { mode: 0o755 });
const giving = (user: string) => `echo '{"Username": "${user}", "Secret": "'$(cat)'"}'`;

function loginsOf(
  config: { config?: string; helper?: string } = { helper: 'docker-credential-lab' },
  secrets = NO_SECRETS,
) {
  const { signal } = new AbortController();
  const logins = new Logins({ clock, signal, random: seededRandom(), log: recordingLog() }, config, secrets);
  /** The logins that a registry is shown, if it fails every pull with this message. */
  return async (more: Partial<Pull> = {}, message = 'unauthorized') => {
    const tried: object[] = [];
    const refusal = new FetchFailure(message);
    await logins
      .tryEach({ task: TASK, image: 'r.test/web', signal, ...more }, async (login) => {
        tried.push(login);
        throw refusal;
      })
      .catch((error) => error === refusal || Promise.reject(error));
    return tried;
  };
}

test("the task's logins come before the node's, and the next is tried only after a denial", async () => {
  await Promise.all(['host', 'store', 'lab'].map((name) => helper(name, giving(name))));
  const config = join(dir, 'config.json');
  const auths = { 'https://r.test/v2/': { auth: btoa('file:a:b') }, 'other.test': { auth: btoa('other:c') } };
  const saved = JSON.stringify({ auths, credHelpers: { 'r.test': 'host' }, credsStore: 'store' }, null, 2);
  await writeFile(config, `\uFEFF${saved.replaceAll('\n', '\r\n')}`);
  const pull = {
    auth: 'login',
    task: { ...TASK, spec: { ...SPEC, login: idOf('login') } },
  };
  const tried = loginsOf(
    { config, helper: 'docker-credential-lab' },
    {
      file: async () => ({ data: btoa('{"username": "secret", "password": "p"}\n'), isTemplate: false }),
      login: async () => ({ username: 'service', password: 'q' }),
    },
  );
  expect((await tried(pull)).map((login) => Object.values(login).join(' '))).toEqual([
    'secret p',
    'service q',
    'file a:b',
    'host r.test',
    'store r.test',
    'lab r.test',
  ]);
  expect(await tried(pull, 'manifest unknown')).toHaveLength(1);
});

test('a helper is run at each pull, and once for pulls that come together', async () => {
  await helper('lab', `echo >> ${dir}/runs; echo '{"Username": "<token>", "Secret": "'$(wc -l < ${dir}/runs)'"}'`);
  const tried = loginsOf();
  expect([...(await Promise.all([tried(), tried()])), await tried()].flat()).toEqual(
    ['1', '1', '2'].map((identitytoken) => ({ identitytoken })),
  );
});

test.each(['echo credentials not found in native keychain; exit 1', `echo '{"Username": "", "Secret": ""}'`, 'true'])(
  'a helper with nothing leaves a public pull alone: %s',
  async (script) => {
    await helper('lab', script);
    expect(await loginsOf()()).toEqual([{}]);
  },
);

test.each([
  ['echo vault is sealed >&2; exit 1', 'vault is sealed'],
  [`echo '{"Secret": "hunter2"}'; exit 3`, 'it exited with 3'],
  ['echo hunter2', 'expected JSON with a Username and a Secret'],
  [undefined, 'it is not on the PATH'],
])('a broken helper fails the pull, unless auth_soft_fail: %s', async (script, reason) => {
  if (script) await helper('lab', script);
  await expect(loginsOf()()).rejects.toMatchObject({
    message: `cannot get a login from docker-credential-lab: ${reason}`,
  });
  expect(await loginsOf()({ auth_soft_fail: true })).toEqual([{}]);
});

test('a helper that hangs is killed, with its children', async () => {
  await helper('lab', `sleep 60 & echo $! > ${dir}/pid; wait`);
  const failure = loginsOf()().catch((error) => error.message);
  const pid = await eventually('it has begun', async () => {
    const text = await readFile(join(dir, 'pid'), 'utf8');
    expect(text).toMatch(/\d\n/);
    return text.trim();
  });
  await clock.advance(15_000);
  expect(await failure).toMatch(/no answer within 15 s$/);
  await eventually('its child has gone', async () =>
    expect(await readFile(`/proc/${pid}/cmdline`, 'utf8').catch(() => '')).toBe(''),
  );
});

test('with auth_soft_fail, a pull whose logins are all denied is tried with none', async () => {
  await helper('lab', giving('lab'));
  expect(await loginsOf()({ auth_soft_fail: true })).toEqual([{ username: 'lab', password: 'r.test' }, {}]);
});

test.each([
  ['nginx', 'hub'],
  ['docker.io/team/web:1', 'hub'],
  ['r.test:5000/web', 'port'],
  ['r.test/web', undefined],
  ['docker.io.r.test/web', undefined],
])('%s gets the login of its own registry alone', (image, username) => {
  const auths = { 'https://index.docker.io/v1/': { username: 'hub' }, 'r.test:5000': { username: 'port' } };
  expect(readDockerConfig(JSON.stringify({ auths }), serverOf(image)).login?.username).toBe(username);
});

test.each([
  ['user:hunter2', /^expected JSON such as [^;]*$/],
  ['{"username": "hunter2"}', /; check password$/],
  ['{"username": "u", "password": "hunter2", "server_address": "other.test"}', /server_address is not r.test/],
])('a secret that holds %s is refused without being quoted', (text, reason) => {
  expect(() => readSecretLogin(text, 'r.test')).toThrow(reason);
  expect(() => readSecretLogin(text, 'r.test')).not.toThrow('hunter2');
});
