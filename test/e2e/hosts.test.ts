import { appendFile, cp, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import {
  describeInLab,
  type Engine,
  eventually,
  ROOT,
  run,
  SSH_PROGRAMS,
  SshHost,
  type StarlingCli,
} from '../support/lab/index.ts';
import { LiveCluster } from '../support/live-cluster.ts';

describeInLab('starling host, over a real sshd', suite, [...SSH_PROGRAMS, 'curl']);

const FOLDER = '/usr/local/lib/starling-agent';
const AGENT_PID = 'systemctl show starling-agent.service';

function suite() {
  let cluster: LiveCluster;
  let starling: StarlingCli;
  let engines: Engine[];
  let [one, two, bare]: SshHost[] = [];
  const at = (...path: string[]) => join(cluster.lab.dir, ...path);
  const host = (verb: string, ...args: string[]) => starling.attempt('host', verb, '-F', one.config, ...args);
  const nodes = () => cluster.docker.lines('node', 'ls', '--format={{.Hostname}} {{.Status}}');
  const containers = () => Promise.all(engines.map(({ docker }) => docker.lines('ps', '--quiet')));
  const installed = (ssh: SshHost) =>
    ssh.run('cat /usr/local/bin/starling-agent /etc/systemd/system/starling-* /etc/starling-agent/agent.env | cksum');

  beforeAll(async () => {
    cluster = await LiveCluster.start('embedded', { size: 0, heartbeatMs: 2500 });
    const { lab } = cluster;
    starling = cluster.starling.with({ XDG_CACHE_HOME: at('cache') });
    const build = async () => {
      await run([process.execPath, join(ROOT, 'scripts/build.mjs'), 'host']);
      await starling.spawn('host', 'build-agent', `--out=${at('agent')}`).succeed(170_000);
    };
    [engines] = await Promise.all([Promise.all([lab.addEngine('one'), lab.addEngine('two')]), build()]);
    one = await SshHost.on(lab, engines[0]);
    two = await SshHost.on(lab, engines[1]);
    bare = await SshHost.on(lab, await lab.addHost('bare'));
  });
  afterAll(() => cluster?.close());
  beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(cluster.lab.logs(5))));

  /** A copy of the agent's folder, with a change. */
  async function release(name: string, change: (folder: string) => Promise<void>) {
    await cp(at('agent'), at(name), { recursive: true });
    await change(at(name));
    return `--agent=${at(name)}`;
  }

  test('add joins the hosts that it can, and says what to do about each of the others', async () => {
    await engines[1].docker.run('swarm', 'init', `--advertise-addr=${two.host.address}`);
    await writeFile(at('policy.yaml'), 'allow_privileged: true\n');
    const flags = ['--role=manager', "--label=note=it's $(here)", `--config=${at('policy.yaml')}`];
    const { code, stdout, stderr } = await host('add', 'root@bare', 'guest@one', 'ops@one', 'root@two', ...flags);
    await engines[1].docker.run('swarm', 'leave', '--force');
    expect(stderr).toMatch(/^root@bare: Docker does not answer\. Start it/m);
    expect(stderr).toMatch(/^guest@one: sudo: .*\n {2}Log in as root/m);
    expect(stderr).toMatch(/^root@two: It is in a swarm/m);
    expect(stderr).toContain('3 of 4 hosts failed');
    expect(stdout).toMatch(/^ops@one: ready, as node one/m);
    expect(code).toBe(1);
    expect(await nodes()).toEqual(['one Ready']);
    const format = '--format={{.Spec.Role}} {{.Spec.Labels.note}}';
    expect(await cluster.docker.run('node', 'inspect', 'one', format)).toBe("manager it's $(here)");
    expect(await one.run('. /etc/starling-agent/agent.env; cat "$STARLING_CONFIG"')).toBe('allow_privileged: true');
    expect((await bare.attempt(`test -e ${FOLDER}`)).code).toBe(1);
  });

  test('the join token is in no command that sudo ran, and no longer in the settings', async () => {
    const traces = await one.run('cat /var/log/sudo.log /etc/starling-agent/agent.env');
    expect(traces).toContain('install.sh --stdin');
    expect(traces).not.toContain('SWMTKN');
  });

  test('add again copies and restarts nothing, and keeps the role and the other labels', async () => {
    const pid = await one.run(AGENT_PID);
    const { code, stdout } = await host('add', 'ops@one', '--label=disk=ssd');
    expect({ code, pid: await one.run(AGENT_PID) }).toEqual({ code: 0, pid });
    expect(stdout).not.toMatch(/copied|restarted/);
    const spec = await cluster.docker.run('node', 'inspect', 'one', '--format={{json .Spec}}');
    expect(JSON.parse(spec)).toMatchObject({ Role: 'manager', Labels: { disk: 'ssd', note: "it's $(here)" } });
  });

  test('user data joins a host, but only with the archive that it names', async () => {
    const built = await starling.run('host', 'build-agent', `--out=${at('agent')}`, `--archive=${at('agent/a.tgz')}`);
    const { hub } = cluster.lab;
    hub.spawn(['busybox', 'httpd', '-f', '-p', `${hub.address}:8080`, '-h', at('agent')]);
    const userData = (checksum = '') =>
      starling.attempt(
        'join-command',
        '--cloud-init',
        `--agent-url=http://${hub.address}:8080/a.tgz`,
        `--agent-sha256=${checksum}`,
      );
    const boot = (script: string) =>
      two.attempt('cat >/run/user-data && chmod +x /run/user-data && /run/user-data', script);

    const wrong = await boot((await userData('0'.repeat(64))).stdout);
    expect(wrong).toMatchObject({ code: 1, stderr: expect.stringContaining('does not match its checksum') });
    const { stdout, stderr } = await userData(/[\da-f]{64}/.exec(built)?.[0]);
    expect(stderr).toContain('holds the join token');
    expect(await boot(stdout)).toMatchObject({ code: 0 });
    await cluster.untilNodesAre('Ready', ['one', 'two']);
    expect(await two.run('cat /etc/starling-agent/agent.env')).not.toContain('SWMTKN');
  });

  test('upgrade replaces the agent, and no container', async () => {
    await cluster.createSleeper('web', '--replicas=2', '--mount=src=kept,dst=/data');
    await cluster.untilReplicas('web', '2/2');
    const [before, pid] = [await containers(), await one.run(AGENT_PID)];
    const agent = await release('next', (folder) => appendFile(join(folder, 'starling-agent'), 'next'));
    expect(await host('upgrade', agent, 'ops@one')).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('upgraded'),
    });
    expect(await one.run('tail -c 4 /usr/local/bin/starling-agent')).toBe('next');
    expect(await one.run(AGENT_PID)).not.toBe(pid);
    expect(await one.run('cd /etc/systemd/system; ls starling-*')).toBe('starling-agent.service');
    expect((await host('upgrade', agent, 'ops@one')).stdout).toBe('ops@one: up to date\n');
    expect(await containers()).toEqual(before);
  });

  test('an agent that runs but never reaches the cluster is put back, and the next host is left alone', async () => {
    const [before, files] = [await containers(), await Promise.all([two, one].map(installed))];
    const agent = await release('mute', async (folder) => {
      const unit = join(folder, 'starling-agent.service');
      await writeFile(unit, (await readFile(unit, 'utf8')).replace(/^ExecStart=.*/m, 'ExecStart=/bin/sleep 1d'));
    });
    const { code, stderr } = await host('upgrade', agent, '--timeout=2s', 'root@two', 'ops@one');
    expect(stderr).toMatch(/did not hear from the new agent.*\n.*old agent is back.*\nNot tried: ops@one/);
    expect(code).toBe(1);
    expect(await Promise.all([two, one].map(installed))).toEqual(files);
    expect(await containers()).toEqual(before);
  });

  test('the host puts the old agent back by itself if the command is killed', async () => {
    const [before, files] = [await containers(), await installed(two)];
    const program = () => two.run(`readlink /proc/$(${AGENT_PID})/exe`);
    const upgrade = starling.spawn(
      'host',
      'upgrade',
      '-F',
      one.config,
      `--agent=${at('mute')}`,
      '--timeout=4s',
      'root@two',
    );
    await eventually('the new agent runs', async () => expect(await program()).toMatch(/sleep$/));
    await upgrade.stop('SIGKILL');
    await eventually('the old agent runs', async () => {
      expect(await program()).toBe('/usr/local/bin/starling-agent');
      expect(await installed(two)).toBe(files);
    });
    // It was silent for longer than three heartbeats.
    expect(await containers()).toEqual(before);
  });

  test('remove leaves a local volume only when told to, cleans up, and can be repeated', async () => {
    expect((await host('remove', 'root@two')).stderr).toMatch(/keeps data on two, in kept.*\n.*add --yes/);
    expect(await host('remove', '--yes', 'root@two')).toMatchObject({ code: 0 });
    expect(await nodes()).toEqual(['one Ready']);
    expect((await containers()).map((ids) => ids.length)).toEqual([2, 0]);
    expect(await two.run("find /etc /usr/local -name 'starling*'")).toBe('');
    expect(await engines[1].docker.run('volume', 'ls', '--quiet')).toBe('kept');
    expect(await host('remove', 'root@two')).toMatchObject({ code: 0, stdout: 'root@two: has no agent\n' });
  });
}
