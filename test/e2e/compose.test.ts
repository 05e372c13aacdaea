import { once } from 'node:events';
import { mkdir, mkdtemp, writeFile } from 'node:fs/promises';
import { createServer } from 'node:net';
import { dirname, join } from 'node:path';
import { Readable } from 'node:stream';
import { afterAll, afterEach, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { stringify } from 'yaml';
import { readStack, type StackSource } from '../../cli/deploy/compose/read-stack.ts';
import { describeInLab, Lab, ROOT, run } from '../support/lab/index.ts';
import { StackReaders } from '../support/stack-readers.ts';

const fixture = (name: string) => join(ROOT, 'test/fixtures/compose', name);

describeInLab('Compose files, read by the real Compose', () => {
  let lab: Lab;
  let readers: StackReaders;

  async function write(files: Record<string, string | Buffer>) {
    const dir = await mkdtemp(join(lab.dir, 'project-'));
    for (const [name, content] of Object.entries(files)) {
      await mkdir(dirname(join(dir, name)), { recursive: true });
      await writeFile(join(dir, name), content);
    }
    return (name = 'compose.yml') => join(dir, name);
  }

  const read = (file: string, source: Partial<StackSource> = {}) =>
    readStack({ files: [file], name: 'shop', profiles: [], envFiles: [], ...source });

  const environments = ({ stack }: Awaited<ReturnType<typeof read>>) =>
    Object.fromEntries(stack.Services.map(({ Spec }) => [Spec.Name, Spec.TaskTemplate?.ContainerSpec?.Env]));

  beforeAll(async () => {
    lab = await Lab.create();
    readers = await StackReaders.start(lab);
    await readers.api.ok('POST', '/networks/create', { Name: 'outside', Driver: 'overlay' });
    for (const kind of ['secrets', 'configs']) {
      await readers.api.ok('POST', `/${kind}/create`, { Name: 'outside', Data: 'eA==' });
    }
  });
  afterEach(() => {
    vi.unstubAllEnvs();
    vi.restoreAllMocks();
  });
  afterAll(() => lab?.close());

  test.each([
    { name: 'shop', files: ['every-key.yml'], objects: 18 },
    { name: 'Shop', files: ['base.yml', 'override.yml'], objects: 5 },
  ])('$files is stored just as docker stack deploy stores it', async ({ name, files, objects }) => {
    const theirs = await readers.byDocker(name, files.map(fixture));
    expect(await readers.byStarling(name, files.map(fixture))).toEqual(theirs);
    expect(Object.keys(theirs)).toHaveLength(objects);
  });

  test('the server takes what is made of the keys that Swarm drops', async () => {
    const stored = await readers.byStarling('more', [fixture('beyond-swarm.yml')]);
    await expect(stringify(stored, { sortMapEntries: true })).toMatchFileSnapshot(fixture('beyond-swarm.stored.yml'));
    expect((await readers.api.get('/volumes/more_disk')).ClusterVolume?.Spec).toMatchObject({
      Group: 'disks',
      AccessMode: { Scope: 'multi', Sharing: 'all', MountVolume: { FsType: 'xfs' } },
      CapacityRange: { RequiredBytes: 2 ** 30 },
      Secrets: [{ Key: 'login', Secret: (await readers.api.get('/secrets/outside')).ID }],
    });
  });

  test('.env, --env-file, include, extends and profiles apply', async () => {
    const path = await write({
      'compose.yml': `
        include: [db/compose.yml]
        services:
          web: { extends: { file: common.yml, service: app }, environment: [A=$A] }
          debug: { image: x, profiles: [debug] }`,
      'common.yml': 'services: { app: { image: x, environment: [B=common] } }',
      'db/compose.yml': 'services: { db: { image: x, environment: [C=$C] } }',
      'db/.env': 'C=included',
      '.env': 'A=usual',
      'other.env': 'A=other',
    });
    expect(environments(await read(path()))).toEqual({ shop_db: ['C=included'], shop_web: ['A=usual', 'B=common'] });
    const chosen = environments(await read(path(), { profiles: ['debug'], envFiles: [path('other.env')] }));
    expect(chosen).toMatchObject({ shop_debug: undefined, shop_web: ['A=other', 'B=common'] });
  });

  test('a file comes from standard input', async () => {
    const input = Readable.from([Buffer.from('services: { web: { image: x, environment: [A=$$A] } }')]);
    vi.spyOn(process, 'stdin', 'get').mockReturnValue(input as typeof process.stdin);
    expect(environments(await read('-'))).toEqual({ shop_web: ['A=$A'] });
  });

  test('one file may be a pipe', async () => {
    const path = await write({});
    await run(['mkfifo', path()]);
    await expect(read('', { files: ['-', path()] })).rejects.toThrow('Only one Compose file can be a pipe');
    const [result] = await Promise.all([read(path()), writeFile(path(), 'services: { web: { image: x } }')]);
    expect(environments(result)).toHaveProperty('shop_web');
  });

  test('a .env in UTF-16 is refused without quoting it', async () => {
    const path = await write({ 'compose.yml': 'services: {}', '.env': Buffer.from('\ufeffKEY=secret', 'utf16le') });
    await expect(read(path())).rejects.toThrow(/\.env: line 1: it is UTF-16; save it as UTF-8$/);
  });

  test.each(['KEY="hunter2\nB=1', 'KEY=hunter2${', 'KEY=begin\nhunter2/+=='])(
    'a fault in the .env %j is told without the value',
    async (content) => {
      const path = await write({ 'compose.yml': 'services: {}', '.env': content });
      const { message } = await read(path()).catch((error) => error);
      expect(message).toMatch(/\.env: .*quote/);
      expect(message).not.toContain('hunter2');
    },
  );

  test('a Compose without --all-resources is used, and what it leaves out is told', async () => {
    const compose = join(ROOT, 'node_modules/.cache/starling-clients/docker-compose');
    const path = await write({
      'compose.yml': 'services: { web: { image: x, secrets: [a] } }\nsecrets: { a: { file: key }, b: { file: key } }',
      'disk.yml': 'services: { web: { image: x } }\nvolumes: { disk: { driver: csi, x-cluster-spec: {} } }',
      key: 'x',
    });
    const script = `case "$*" in *--short) echo 2.26.1-4;; *--all-resources*) exit 1;; *) exec '${compose}' "$@";; esac`;
    await writeFile(path('docker-compose'), `#!/bin/sh\n${script}`, { mode: 0o755 });
    vi.stubEnv('PATH', dirname(path()));
    const { stack, warnings } = await read(path());
    expect(stack.Secrets.map(({ Name }) => Name)).toEqual(['shop_a']);
    expect(warnings).toEqual([expect.stringMatching(/^secrets.b: ignored: .* 2.27/)]);
    await expect(read(path('disk.yml'))).rejects.toThrow(/volumes.disk: .* 2.27/);
  });

  test('secrets and configs keep their exact bytes', async () => {
    const bytes = Buffer.from([0xff, 0xfe, 0, 13, 10, 36, 36]);
    vi.stubEnv('EXPORTED', ' a$$b\nC=d\n');
    const path = await write({
      'compose.yml': `
        services: { web: { image: x } }
        secrets: { file: { file: key }, exported: { environment: EXPORTED }, dotted: { environment: DOTTED },
          latin: { environment: LATIN } }
        configs: { inline: { content: "$$uri é $DOTTED\\n" } }`,
      key: bytes,
      '.env': Buffer.from("DOTTED='p$w'\nLATIN='é$$'", 'latin1'),
    });
    const { stack, contents } = await read(path());
    expect(Object.fromEntries(contents.secret)).toEqual({
      shop_file: bytes,
      shop_exported: Buffer.from(' a$$b\nC=d\n'),
      shop_dotted: Buffer.from('p$w'),
      shop_latin: Buffer.from('é$$', 'latin1'),
    });
    expect(contents.config.get('shop_inline')?.toString()).toBe('$uri é p$w\n');
    expect(JSON.stringify(stack)).not.toContain('p$w');
  });

  test('one error lists every fault', async () => {
    const path = await write({
      'compose.yml': `
        services: { web: { build: ., cpuset: "0", labels: { x-a: b }, secrets: [absent, empty, huge, unset] } }
        secrets: { absent: { file: absent }, empty: { file: empty }, huge: { file: /dev/zero }, unset: { environment: NO } }`,
      empty: '',
    });
    const { message } = await read(path()).catch((error) => error);
    expect(message.split('\n').slice(1)).toEqual([
      expect.stringMatching(/secrets.absent: cannot read .*absent/),
      expect.stringMatching(/secrets.empty: .* is empty/),
      expect.stringMatching(/secrets.huge: it must be under 500 KiB/),
      expect.stringMatching(/secrets.unset: the variable NO is not set/),
      expect.stringMatching(/services.web.cpuset: not supported/),
      expect.stringMatching(/services.web.labels: Compose loses a name that starts with x-/),
      expect.stringMatching(/services.web: .* "starling push shop-web:1"/),
    ]);
  });

  test("Compose's own errors and warnings reach the user", async () => {
    const path = await write({
      'compose.yml': 'version: "3"\nservices: { web: { image: x$NOT_SET } }',
      'typo.yml': 'services: { web: { imgae: x } }',
    });
    expect((await read(path())).warnings).toEqual([expect.stringMatching(/^Compose: The "NOT_SET" variable/)]);
    await expect(read(path('typo.yml'))).rejects.toThrow(/Compose cannot read the file:\n.*imgae/);
  });

  test('no engine is contacted, and DOCKER_HOST still interpolates', async () => {
    const path = await write({ 'compose.yml': 'services: { web: { image: x, environment: [DOCKER_HOST] } }' });
    const onConnection = vi.fn((socket) => socket.destroy());
    const engine = createServer(onConnection).listen(path('engine'));
    onTestFinished(() => void engine.close());
    await once(engine, 'listening');
    vi.stubEnv('DOCKER_HOST', `unix://${path('engine')}`);
    expect(environments(await read(path()))).toEqual({ shop_web: [`DOCKER_HOST=unix://${path('engine')}`] });
    expect(onConnection).not.toHaveBeenCalled();
  });

  test('a missing or old Compose is told with how to get one', async () => {
    const path = await write({});
    vi.stubEnv('PATH', dirname(path()));
    await expect(read(path())).rejects.toThrow(/neither "docker compose" nor .*docs.docker.com/);
    await writeFile(path('docker-compose'), '#!/bin/sh\necho 1.29.2', { mode: 0o755 });
    await expect(read(path())).rejects.toThrow(/this machine has 1.29.2.*docs.docker.com/);
  });
}, ['docker-compose']);
