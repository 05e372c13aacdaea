import { mkdtemp, readdir, readFile, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { STACK_LABEL } from '../../core/protocol/stacks.ts';
import { describeInLab, Lab, ROOT, StarlingCli } from '../support/lab/index.ts';
import { StackReaders } from '../support/stack-readers.ts';

const fixture = (name: string) => join(ROOT, 'test/fixtures/compose', name);

describeInLab('exported stacks, read by the stock docker stack deploy', () => {
  let lab: Lab;
  let readers: StackReaders;
  let starling: StarlingCli;

  const newFolder = () => mkdtemp(join(lab.dir, 'export-'));
  const specsIn = (stored: object, kinds = /^(services|configs|networks)\//) =>
    Object.fromEntries(Object.entries(stored).filter(([key]) => kinds.test(key)));

  /** What the stack held, and what it holds once its export has been deployed in its place. */
  async function roundTrip(name: string) {
    const folder = await newFolder();
    const said = await starling.run('export', name, `--output=${folder}`, '--run-jobs');
    const before = await readers.takeStored(name);
    for (const secret of Object.values(specsIn(before, /^secrets\//))) {
      await readers.api.ok('POST', '/secrets/create', { ...secret, Data: 'eA==' });
    }
    return { said, before, after: await readers.byDocker(name, [join(folder, 'stack.yml')]) };
  }

  const createService = (stack: string, fields: object) =>
    readers.api.ok('POST', '/services/create', {
      Name: `${stack}_web`,
      Labels: { [STACK_LABEL]: stack },
      TaskTemplate: { ContainerSpec: { Image: 'x', ...fields } },
    });

  beforeAll(async () => {
    lab = await Lab.create();
    [readers, starling] = [await StackReaders.start(lab), await StarlingCli.on(lab.hub)];
    await readers.api.ok('POST', '/networks/create', { Name: 'outside', Driver: 'overlay' });
    for (const kind of ['secrets', 'configs']) {
      await readers.api.ok('POST', `/${kind}/create`, { Name: 'outside', Data: 'eA==' });
    }
  });
  afterAll(() => lab?.close());

  test.each([
    { name: 'shop', files: ['every-key.yml'], objects: 15 },
    { name: 'Shop', files: ['base.yml', 'override.yml'], objects: 4 },
  ])('$files comes back with the same specs', async ({ name, files, objects }) => {
    await readers.deploy(name, files.map(fixture));
    const { before, after } = await roundTrip(name);
    expect(specsIn(after)).toEqual(specsIn(before));
    expect(Object.keys(specsIn(after))).toHaveLength(objects);
  });

  test('what Swarm lacks is named, and the rest deploys', async () => {
    await readers.write('more', [fixture('beyond-swarm.yml')]);
    const { said, after } = await roundTrip('more');
    expect(said).toMatch(/more_options: Swarm ignores .*starling.docker.privileged/);
    expect(said).toMatch(/more_options: a stack file has no key for .*TmpfsOptions.Mode.*Groups.*SwapBytes/);
    expect(said).toContain('cluster volume more_disk: a stack file cannot create it');
    expect(after['services/more_options'].TaskTemplate.Resources.Limits.MemoryBytes).toBe(2 ** 30);
  });

  test('text stays text', async () => {
    const odd = [
      `$A \${B:-c} $$ $`,
      'no',
      'y',
      '~',
      '0o17',
      '1_0',
      '1:30',
      '2001-01-01',
      '<<',
      '=',
      ' a\n\tb\r\n',
      '#',
    ];
    odd.push('"\'\\', '\u0085\u2028\u007f\ufeff\u001b', 'é😀', 'null', 'e3', 'x-a', 'long '.repeat(60));
    const Labels = Object.fromEntries(odd.map((text) => [text, text]));
    const Env = odd.map((text, at) => `V${at + 10}=${text}`);
    await createService('odd', { Args: odd, Env, Labels });
    const { after } = await roundTrip('odd');
    expect(after['services/odd_web'].TaskTemplate.ContainerSpec).toMatchObject({ Args: odd, Env, Labels });
  });

  test('no file is overwritten unasked, and a link is not followed', async () => {
    await createService('twice', {});
    const [folder, elsewhere] = [await newFolder(), join(await newFolder(), 'precious')];
    await writeFile(elsewhere, 'kept');
    await symlink(elsewhere, join(folder, 'stack.yml'));
    expect((await starling.attempt('export', 'twice', '-o', folder)).stderr).toMatch(/already has stack.yml.*--force/);
    await starling.run('export', 'twice', '-o', folder, '--force');
    expect(await readFile(elsewhere, 'utf8')).toBe('kept');
    expect(await readdir(folder)).toEqual(['stack.yml']);
    expect((await starling.attempt('export', 'absent', '-o', folder)).stderr).toContain('There is no stack "absent"');
  });
}, ['docker-compose']);
