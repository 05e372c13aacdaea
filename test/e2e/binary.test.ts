import { existsSync } from 'node:fs';
import { appendFile, mkdir, readdir, readFile, readlink, rm, stat, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { NOT_A_MEMBER_STATUS } from '../../agent/control-plane/not-a-member.ts';
import { VERSION } from '../../core/util/version.ts';
import { issueCertificate } from '../../infra/local/certificates.ts';
import { LabPlugin, LabStorage, mountsUnder } from '../support/lab/csi-plugin.ts';
import {
  builtAgent,
  describeInLab,
  type Engine,
  eventually,
  IMAGE,
  type Process,
  run,
  StarlingCli,
} from '../support/lab/index.ts';
import { LiveCluster } from '../support/live-cluster.ts';

/** What the installer and the agent run. The agent finds the rest in sbin, where there is no Node either. */
const TOOLS = 'nsenter unshare hostname sh env cat cut grep sort tr cmp chmod install mv rm rmdir mktemp dirname wg ss';

const SYSTEMCTL = '#!/bin/sh\necho "$@" >>"$DESTDIR/systemctl.log"\n';

describeInLab("the agent's executable, on a host with no Node", suite, ['systemd-analyze', 'wg', 'wireguard-go']);

function suite() {
  let cluster: LiveCluster;
  let engine: Engine;
  let agent: Process;
  let storage: LabStorage;
  let plugin: LabPlugin;
  let joinFlags: string[];
  const at = (...path: string[]) => join(engine.host.dir, ...path);
  const BINARY = 'root/usr/local/bin/starling-agent';
  const SETTINGS = 'root/etc/starling-agent/agent.env';
  const UNIT = 'root/etc/systemd/system/starling-agent.service';
  const DATA = 'data-$HOME-"1"';

  beforeAll(async () => {
    cluster = await LiveCluster.start('embedded', { size: 0, heartbeatMs: 2500 });
    const out = join(cluster.lab.dir, 'starling-agent');
    [engine] = await Promise.all([cluster.lab.addEngine('plain'), builtAgent(out)]);
    await Promise.all(['bin', 'root', 'secrets'].map((name) => mkdir(at(name))));
    for (const tool of [...TOOLS.split(' '), 'wireguard-go']) {
      await symlink(await run(['sh', '-c', 'command -v "$0"', tool]), at('bin', tool));
    }
    await writeFile(at('bin/systemctl'), SYSTEMCTL, { mode: 0o755 });
    await run(['mount', '-t', 'tmpfs', 'tmpfs', at('secrets')]);
    const [, program, ...flags] = (await cluster.starling.run('join-command', 'manager')).split(' ');
    expect(join(cluster.lab.dir, program ?? '')).toBe(join(out, 'install.sh'));
    joinFlags = [...flags, '--docker-host', engine.url, `--data-dir=${at(DATA)}`, `--secrets-dir=${at('secrets')}`];
    storage = new LabStorage(at('storage'));
    plugin = new LabPlugin(storage, 'plain', at('csi.sock'));
    await plugin.listen();
    joinFlags.push(`--csi-plugin=disks=unix://${plugin.socket}`, `--csi-dir=${at('csi')}`);
  });
  afterAll(() => {
    plugin?.close();
    return cluster?.close();
  });
  beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(cluster.lab.logs())));

  async function install(...flags: string[]) {
    await writeFile(at('root/systemctl.log'), '');
    const script = join(cluster.lab.dir, 'starling-agent/install.sh');
    const outcome = await engine.host.attempt([script, ...flags], { env: { PATH: at('bin'), DESTDIR: at('root') } });
    return { ...outcome, systemctl: await readFile(at('root/systemctl.log'), 'utf8') };
  }

  const command = (...args: string[]) =>
    engine.host.attempt([at(BINARY), ...args], { env: { PATH: at('bin'), STARLING_ENV_FILE: at(SETTINGS) } });

  /** As the unit does. */
  function startService() {
    const words = ['sh', '-ac', '! command -v node && . "$0" && exec "$1"', at(SETTINGS), at(BINARY)];
    agent = engine.host.spawn(words, { env: { PATH: at('bin') } });
    return agent.waitFor(/connected to the control plane/);
  }

  const processesNamed = async (words: string) => {
    const pids = (await run(['ip', 'netns', 'pids', engine.host.namespace])).split('\n');
    const lines = await Promise.all(pids.map((pid) => readFile(`/proc/${pid}/cmdline`, 'utf8').catch(() => '')));
    return pids.filter((_, index) => lines[index]?.includes(words));
  };

  test('the installer changes nothing on a host that fails the check, which says what to fix', async () => {
    const stale = joinFlags[3]?.replace(/.{25}$/, '0'.repeat(25)) ?? '';
    const { code, stdout, systemctl } = await install(
      ...joinFlags,
      `--join-token=${stale}`,
      `--docker-host=unix://${at('none.sock')}`,
    );
    expect(stdout).toMatch(/FAIL +Docker .*none\.sock.*\n +Fix: Install Docker/);
    expect(stdout).toMatch(/FAIL +Identity .*not valid.*\n +Fix: Give --join-token/);
    expect({ code, systemctl }).toEqual({ code: 1, systemctl: '' });
    expect(await install('--server', '--join-token', 'x')).toMatchObject({ stderr: expect.stringMatching(/a value/) });
    expect(await readdir(at('root'))).toEqual(['systemctl.log']);
  });

  test('the join command installs a service, and a second run restarts nothing', async () => {
    const first = await install(...joinFlags);
    expect(first.stdout.match(/^ok +\w+/gm)?.join(' ')).toMatch(
      /Docker.*Server.*Identity.*Clock.*Overlays.*Encryption/,
    );
    expect(first.stderr).toBe('');
    expect(first.systemctl).toMatch(/^daemon-reload\nenable .*\nrestart starling-agent.service\n$/);
    expect((await stat(at(SETTINGS))).mode & 0o777).toBe(0o600);
    expect(await cluster.docker.run('node', 'ls', '--quiet')).toBe('');
    expect((await command('--version')).stdout).toBe(`${VERSION}\n`);
    expect((await install('--skip-check', ...joinFlags.slice(0, 4))).systemctl).toMatch(/\nstart starling-agent/);

    const unit = await readFile(at(UNIT), 'utf8');
    expect(unit).toContain('\nKillMode=process\n');
    expect(unit).toContain(`\nRestartPreventExitStatus=${NOT_A_MEMBER_STATUS}\n`);
    await writeFile(at('starling-agent.service'), unit.replace('ExecStart=', `ExecStart=${at('root')}`));
    const verify = ['systemd-analyze', 'verify', '--man=no', '--generators=no', at('starling-agent.service')];
    expect(await engine.host.attempt(verify)).toEqual({ code: 0, stdout: '', stderr: '' });
  });

  test('an upgrade leaves the container, the holder of its socket and the tunnel as they were', async () => {
    const { docker } = cluster;
    await startService();
    await docker.run('network', 'create', '--driver=overlay', '--opt=encrypted', 'private');
    await docker.runWith({ input: 'open sesame' }, 'secret', 'create', 'key', '-');
    const socket = '--mount=type=bind,src=/var/run/docker.sock,dst=/var/run/docker.sock';
    await docker.run('volume', 'create', '--driver=disks', '--type=mount', 'db');
    const volumes = ['--mount=src=kept,dst=/data', '--mount=type=cluster,src=db,dst=/db'];
    await cluster.createSleeper('web', '--network=private', '--secret=key', socket, ...volumes);
    await cluster.untilReplicas('web', '1/1');
    const survivors = async () => ({
      containers: await engine.docker.lines('ps', '--quiet'),
      holders: await processesNamed(`${at(BINARY)}\0hold-socket`),
      resolvers: await processesNamed(`${at(BINARY)}\0resolve-names`),
      tunnels: (await engine.host.run(['ip', '-oneline', 'link'])).match(/\d+: sl-wg\w+/g),
    });
    const before = await survivors();
    expect(Object.values(before).map((each) => each?.length)).toEqual([1, 1, 1, 1]);
    expect((await command('leave')).stderr).toMatch(/still running. Stop it first/);

    await appendFile(join(cluster.lab.dir, 'starling-agent/starling-agent'), 'a later release');
    const upgrade = await install('--join-token=');
    expect(await readFile(at(SETTINGS), 'utf8')).not.toContain('TOKEN');
    await install('--skip-check', ...joinFlags);
    expect(upgrade.stdout).toMatch(/ok +Identity +this is node/);
    expect(upgrade.systemctl).toContain('restart');
    expect((await readFile(at(BINARY))).subarray(-15).toString()).toBe('a later release');
    expect((await agent.stop()).code).toBe(0);
    await startService();
    const { resolvers } = await eventually('the new program takes the names over', async () => {
      const after = await survivors();
      expect(after).toEqual({ ...before, resolvers: [expect.not.toBeOneOf(before.resolvers)] });
      return after;
    });
    expect(await readlink(`/proc/${resolvers[0]}/exe`)).toBe(at(BINARY));
    const ask = `http.get({ socketPath: 'socket/full.web/docker.sock', path: '/services' }, (reply) => reply.pipe(process.stdout))`;
    expect(await run([process.execPath, '-e', ask], { cwd: at(DATA) })).toContain('"Name":"web"');
  });

  test('leave removes what the agent made, with the server away, and nothing else', async () => {
    const nodeId = await cluster.docker.run('node', 'ls', '--format={{.ID}}');
    await agent.stop();
    await cluster.controlPlane.beginOutage();
    expect((await command('check')).stdout).toMatch(/FAIL +Server .*ECONNREFUSED.*\n +Fix: Check --server/);
    await mkdir(at(DATA, 'mounted'));
    await run(['mount', '-t', 'tmpfs', 'tmpfs', at(DATA, 'mounted')]);
    await writeFile(at(DATA, 'mounted/precious'), 'data');
    const bystander = await engine.docker.run('create', IMAGE);
    expect(await readdir(at('secrets'))).toHaveLength(1);
    const [mount = 'nothing is mounted'] = mountsUnder(at('csi'));
    await writeFile(join(mount, 'rows'), 'data');

    const { code, stdout } = await command('leave');
    const precious = await readFile(at(DATA, 'mounted/precious'), 'utf8').finally(() =>
      run(['umount', at(DATA, 'mounted')]),
    );
    expect(stdout).toContain(`docker node rm --force ${nodeId}`);
    expect({ code, precious }).toEqual({ code: 0, precious: 'data' });
    expect(await readdir(at(DATA))).toEqual(['mounted']);
    expect(await engine.docker.run('ps', '--all', '--quiet', '--no-trunc')).toBe(bystander);
    expect(await engine.docker.run('volume', 'ls', '--quiet')).toBe('kept');
    expect(await engine.docker.lines('network', 'ls', '--format={{.Name}}')).toEqual(['bridge', 'host', 'none']);
    const network = await engine.host.run(['sh', '-ec', 'ip link; ip rule; nft list tables; iptables --list-rules']);
    expect(network).not.toMatch(/sl-|starling|14789/);
    expect(await readdir(at('secrets'))).toEqual([]);
    expect([...mountsUnder(at('csi')), ...storage.violations]).toEqual([]);
    expect(await readdir(storage.dir, { recursive: true })).toContainEqual(expect.stringMatching(/\/rows$/));
    await eventually('the holder, the resolver and wireguard-go end', async () =>
      expect((await Promise.all(['hold-socket', 'resolve-names', 'wireguard-go'].map(processesNamed))).flat()).toEqual(
        [],
      ),
    );
  });

  test('a node that has left does not join again by itself, and can be uninstalled', async () => {
    await expect(startService()).rejects.toThrow('has not joined a cluster');
    expect((await agent.finish()).code).toBe(NOT_A_MEMBER_STATUS);
    await rm(at(DATA, 'mounted'), { recursive: true });
    expect(await install('--uninstall')).toMatchObject({ code: 0, systemctl: expect.stringMatching(/^disable --now/) });
    expect([BINARY, SETTINGS, UNIT, DATA].filter((path) => existsSync(at(path)))).toEqual([]);
  });

  test("a server with a private authority's certificate is trusted once the installer is given that authority", async () => {
    const { hub, authority, trust } = cluster.lab;
    const { cert, key } = await issueCertificate(authority, [hub.address]);
    await Promise.all([writeFile(at('cert.pem'), cert), writeFile(at('key.pem'), key)]);
    const starling = await StarlingCli.on(hub, { STARLING_DATA_DIR: join(hub.dir, 'private') });
    const tls = [`--tls-cert=${at('cert.pem')}`, `--tls-key=${at('key.pem')}`];
    await starling.spawn('server', `--listen=${hub.address}:2390`, ...tls).waitFor(/"listening"/);
    const flags = [...joinFlags, ...(await starling.run('join-command')).split(' ').slice(2)];

    expect((await install(...flags)).stdout).toMatch(/FAIL +Server .*\n +Fix: .*--ca-certs/);
    expect(await install(...flags, '--ca-certs', trust.NODE_EXTRA_CA_CERTS)).toMatchObject({ code: 0 });
    await startService();
    expect((await command('check')).stdout).toMatch(/ok +Identity +this is node/);
  });
}
