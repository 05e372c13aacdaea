import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import {
  type DockerCli,
  describeInLab,
  type Engine,
  eventually,
  IMAGE,
  ROOT,
  run,
  SSH_PROGRAMS,
  SshHost,
} from '../support/lab/index.ts';
import { LiveCluster } from '../support/live-cluster.ts';

describeInLab('a real Swarm moves to Starling and back', suite, SSH_PROGRAMS);

const PASSWORD = 'pa$$word';
const RUNNING = ['shop_db 1/1', 'shop_monitor 3/3', 'shop_web 2/2'];

function suite() {
  let cluster: LiveCluster;
  let engines: Engine[];
  let [m1, m2, w1]: Engine[] = [];
  let ssh: SshHost;
  /** Of m2, in the first Swarm. */
  let oldId: string;
  const at = (...path: string[]) => join(cluster.lab.dir, ...path);
  const importing = () => ['import', `--from=${m1.url}`, `--helper-image=${IMAGE}`];
  const moving = (...args: string[]) => [
    ...['host', 'add', '-F', ssh.config, `--agent=${at('agent')}`, `--from-swarm=${m1.url}`],
    '--ssh-option=Compression=no',
    ...args,
  ];
  const ALL = ['ops@m1', 'ops@m2', 'ops@w1'];
  const page = ({ host }: Engine, port: number) =>
    cluster.lab.hub.run(['timeout', '3', 'busybox', 'wget', '-qO-', `http://${host.address}:${port}`]);
  const nodes = (docker: DockerCli) =>
    docker.lines('node', 'inspect', ...['m1', 'm2', 'w1'], '--format={{.Spec.Role}} {{.Spec.Availability}}');

  async function onVolume(volume: string, file: string) {
    const folder = await w1.docker.run('volume', 'inspect', '--format={{.Mountpoint}}', volume);
    return (await readFile(join(folder, file), 'utf8')).split('\n').slice(0, -1);
  }

  async function formSwarm() {
    await m1.docker.run('swarm', 'init', `--advertise-addr=${m1.host.address}`);
    for (const [engine, role] of new Map([
      [m2, 'manager'],
      [w1, 'worker'],
    ])) {
      const token = await m1.docker.run('swarm', 'join-token', '--quiet', role);
      await engine.docker.run('swarm', 'join', `--token=${token}`, `${m1.host.address}:2377`);
    }
  }

  const untilRunning = (docker: DockerCli, services = RUNNING) =>
    eventually('the stack runs', async () => {
      const rows = await docker.lines('service', 'ls', '--format={{.Name}} {{.Replicas}}');
      expect(rows).toEqual(expect.arrayContaining(services));
    });

  /** The database has had this many containers, one after another, all on its own volume. */
  async function expectIntact(containers: number) {
    const rows = await eventually('the database writes', async () => {
      const rows = (await onVolume('shop_rows', 'rows')).map((row) => row.split(' '));
      expect(new Set(rows.map(([, , container]) => container)).size).toBe(containers);
      return rows;
    });
    expect(rows.map(([number]) => Number(number))).toEqual(rows.map((_, index) => index + 1));
    expect(new Set(rows.map(([, , , password]) => password))).toEqual(new Set([PASSWORD]));
    expect(await onVolume('shop_runs', 'runs')).toEqual(['ran']);
    for (const { docker } of [m1, m2]) expect(await docker.lines('volume', 'ls', '--quiet')).toEqual([]);
    for (const engine of engines) {
      await eventually('the host port answers', async () => expect(await page(engine, 9100)).toBe(engine.host.name));
    }
    const last = rows.findIndex(([, , container]) => container === rows.at(-1)?.[2]);
    if (last > 0)
      console.log(`The database was down for ${(Number(rows[last][1]) - Number(rows[last - 1][1])).toFixed(1)} s.`);
  }

  beforeAll(async () => {
    cluster = await LiveCluster.start('embedded', { size: 0 });
    const { lab, starling } = cluster;
    const build = async () => {
      await run([process.execPath, join(ROOT, 'scripts/build.mjs'), 'host']);
      await starling.spawn('host', 'build-agent', `--out=${at('agent')}`).succeed(170_000);
    };
    const swarm = async () => {
      engines = await Promise.all(['m1', 'm2', 'w1'].map((name) => lab.addEngine(name)));
      [m1, m2, w1] = engines;
      for (const engine of engines) ssh = await SshHost.on(lab, engine);
      await formSwarm();
      oldId = await m2.docker.run('info', '--format={{.Swarm.NodeID}}');
      await m1.docker.runWith({ input: PASSWORD }, 'secret', 'create', 'password', '-');
      // The data lands on w1, though no constraint says so.
      const managers = async (availability: string) => {
        for (const name of ['m1', 'm2']) await m1.docker.run('node', 'update', `--availability=${availability}`, name);
      };
      await managers('pause');
      const file = join(ROOT, 'test/fixtures/move/stack.yml');
      await m1.docker.run('stack', 'deploy', '--resolve-image=never', '-c', file, 'shop');
      await untilRunning(m1.docker, ['shop_db 1/1', 'shop_migrate 0/1 (1/1 completed)']);
      await managers('active');
      await untilRunning(m1.docker);
    };
    await Promise.all([build(), swarm()]);
  });
  afterAll(() => cluster?.close());
  beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(cluster.lab.logs(2))));

  test('no host moves before the import', async () => {
    const { stderr } = await cluster.starling.attempt(...moving('--yes', 'ops@w1'));
    expect(stderr).toContain('The service shop_db has not been imported.');
    await expectIntact(1);
  });

  test('an import that is killed is finished by another', async () => {
    const killed = cluster.starling.spawn(...importing());
    await eventually('it reads the secrets', async () => {
      expect(await m1.docker.run('service', 'ls')).toContain('starling-import-');
    });
    expect((await killed.stop('SIGKILL')).code).toBeNull();
    await cluster.starling.run(...importing());
    expect(await m1.docker.run('service', 'ls')).not.toContain('starling-import-');
    expect(await cluster.docker.lines('stack', 'services', '--quiet', 'shop')).toHaveLength(4);
  });

  test('the plan is shown, and nothing moves unasked or if the host could not join', async () => {
    const plan = await cluster.starling.run(...moving('--dry-run', ...ALL));
    expect(plan).toContain('w1 (worker), m2 (manager), m1 (last manager)');
    expect(plan).toMatch(/shop_db +down for about \d+ s, while w1 moves/);
    expect((await cluster.starling.attempt(...moving(...ALL))).stderr).toContain('Nothing was changed.');
    const badProxy = `--https-proxy=http://${cluster.lab.hub.address}:9`;
    const { stderr } = await cluster.starling.spawn(...moving('--yes', badProxy, 'ops@w1')).finish(100_000);
    expect(stderr).toMatch(/FAIL +Server/);
    expect(await nodes(m1.docker)).toEqual(['manager active', 'manager active', 'worker active']);
  });

  test('the hosts move, though the move is killed twice', async () => {
    for (const moment of [/m2: demoted/, /m1: left the Swarm/]) {
      const killed = cluster.starling.spawn(...moving('--yes', ...ALL));
      await killed.waitFor(moment, 180_000);
      await killed.stop('SIGKILL');
    }
    await cluster.starling.run(...moving('--yes', ...ALL));
    expect(await nodes(cluster.docker)).toEqual(['manager active', 'manager active', 'worker active']);
    await untilRunning(cluster.docker);
    await expectIntact(2);
    for (const engine of engines) {
      await eventually('ingress answers', async () => expect(await page(engine, 8080)).toBe('It costs $5.'));
      expect(await engine.docker.run('network', 'ls')).not.toContain('docker_gwbridge');
    }
    const monitor = await m1.docker.run('ps', '--quiet', '--filter=name=shop_monitor');
    expect(await m1.docker.run('exec', monitor, 'wget', '-qO-', 'http://db/rows')).toContain(PASSWORD);
  });

  test('the export brings the stack back to a new Swarm', async () => {
    const { starling, docker } = cluster;
    await docker.run('service', 'update', '--detach', `--constraint-add=node.id!=${oldId}`, 'shop_web');
    const said = await starling.run('export', 'shop', `--output=${at('back')}`);
    const password = await starling.run('exec', 'shop_db', '--', 'cat', '/run/secrets/password');
    expect(await readFile(at('back/stack.yml'), 'utf8')).toContain('node.hostname!=m2');
    await writeFile(at('back/secret-password'), password);
    await docker.run('stack', 'rm', 'shop');
    await starling.spawn('host', 'remove', '-F', ssh.config, '--yes', ...ALL).succeed(180_000);
    await formSwarm();
    const commands = said.match(/(?<=^ {2})docker .*/gm)?.join('\n');
    await m1.host.run(['sh', '-ec', `${commands} --resolve-image=never`], { cwd: at('back'), env: m1.docker.env });
    await untilRunning(m1.docker);
    await expectIntact(3);
    const monitor = await m1.docker.run('ps', '--quiet', '--filter=name=shop_monitor');
    await eventually("Swarm's overlay works", async () => {
      expect(await m1.docker.run('exec', monitor, 'timeout', '3', 'wget', '-qO-', 'http://tasks.web')).toBe(
        'It costs $5.',
      );
    });
  });
}
