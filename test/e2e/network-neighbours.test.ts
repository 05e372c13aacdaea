import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { describeInLab, eventually, IMAGE } from '../support/lab/index.ts';
import { httpGet, udpFlows } from '../support/lab/traffic.ts';
import { LiveCluster, type LiveNode } from '../support/live-cluster.ts';

const serving = (words: string) => ['sh', '-c', `echo ${words} > /tmp/index.html; exec httpd -f -h /tmp`];

/** Answers `host` at each of its arguments, which are options of `listen`, or of `bind` with `udp`. */
const HOST_PROGRAM = `
  process.stdin.resume().on('end', () => process.exit());
  Promise.all(JSON.parse(process.argv[1]).map((at) => new Promise((resolve) => {
    if (!at.udp) return require('http').createServer((_, reply) => reply.end('host')).listen(at, resolve);
    const socket = require('dgram').createSocket('udp4', (_, from) => socket.send('host', from.port, from.address));
    socket.bind(at, resolve);
  }))).then(() => console.log('ready'));`;

describeInLab('tasks and their neighbours', suite, ['nft', 'conntrack']);

function suite() {
  let cluster: LiveCluster;
  let n1: LiveNode;
  let n2: LiveNode;

  const create = (name: string, ...flags: string[]) => {
    const brisk = ['--detach', '--no-resolve-image', '--init'];
    return cluster.docker.attempt('service', 'create', `--name=${name}`, ...brisk, ...flags, IMAGE, ...serving('task'));
  };
  const on = (name: string) => `--constraint=node.hostname==${name}`;
  const ask = ({ host }: LiveNode, ...ports: number[]) =>
    httpGet(
      cluster.lab.hub,
      ports.map((port) => `http://${host.address}:${port}`),
    );
  const notesOf = async (service: string) =>
    JSON.parse(await cluster.docker.run('service', 'inspect', service))[0].Endpoint.Ports.map(({ Name = '' }) => Name);
  async function listen({ host }: LiveNode, ...places: object[]) {
    const program = host.spawn([process.execPath, '--eval', HOST_PROGRAM, JSON.stringify(places)], { holdInput: true });
    await program.waitFor(/ready/);
    return program;
  }

  beforeAll(async () => {
    cluster = await LiveCluster.start('embedded', { size: 2 });
    [n1, n2] = cluster.nodes;
  });
  afterAll(() => cluster?.close());
  beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(cluster.lab.logs())));

  test("a host's programs keep their ports, and the service has the rest", async () => {
    await listen(
      n1,
      { port: 2220, host: '0.0.0.0' },
      { port: 2221, host: '::' },
      { port: 2222, host: n1.host.address },
      { port: 2223, host: '127.0.0.1' },
      { port: 2224, host: '::', ipv6Only: true },
      { port: 2225, udp: true },
    );
    await n1.engine.docker.run('run', '--detach', '--init', '--publish=2226:80', IMAGE, ...serving('plain'));
    const ports = [2220, 2221, 2222, 2223, 2224, 2225, 2226];
    await create('web', on('n2'), ...ports.map((port) => `--publish=${port}:80`));
    const expected = ['host', 'host', 'host', 'task', 'task', 'task', 'plain'];
    await eventually('n1 shares', async () => expect(await ask(n1, ...ports)).toEqual(expected));
    expect(await ask(n2, ...ports)).toEqual(ports.map(() => 'task'));
    expect(await httpGet(n1.host, ['http://127.0.0.1:2222', 'http://127.0.0.1:2223'])).toEqual(['task', 'host']);

    const taken = 'taken by another program on n1';
    const inPart = [`at ${n1.host.address}`, 'at 127.0.0.1', 'on IPv6'].map((where) => `${taken} (${where})`);
    const notes = [taken, taken, ...inPart, '', taken];
    await eventually('the service says so', async () => expect(await notesOf('web')).toEqual(notes));
    const { stdout, stderr } = await create('typo', '--replicas=0', '--publish=2225:80/udp');
    expect(stdout + stderr).toContain(`port 2225/udp is ${taken}`);

    await n1.agent.stop('SIGKILL');
    await n1.startAgent();
    await n1.agent.waitFor(/other programs on this host keep/);
    expect(await ask(n1, ...ports)).toEqual(expected);
  });

  test.concurrent('a program that starts later gets its port, and the service has it back when it has gone', async () => {
    await create('late', on('n2'), '--publish=2230:80', '--publish=2230:80/udp');
    await eventually('the service has it', async () => expect(await ask(n1, 2230)).toEqual(['task']));
    const flows = udpFlows(cluster.lab.hub, [n1.host.address], 2230);
    const program = await listen(n1, { port: 2230 }, { port: 2230, udp: true });
    await eventually('the program has it', async () => expect(await ask(n1, 2230)).toEqual(['host']));
    await flows.waitFor(/host/);
    await Promise.all([flows.stop(), program.stop()]);
    await eventually('the service has it again', async () => expect(await ask(n1, 2230)).toEqual(['task']));
    await eventually('the service says no more', async () => expect(await notesOf('late')).toEqual(['', '']));
  });

  test.concurrent('a task fails while its host-mode port is taken, and does not take it in a restart', async () => {
    const tasks = (field: string) =>
      cluster.docker.run('service', 'ps', '--no-trunc', `--format={{.${field}}}`, 'direct');
    const first = await listen(n2, { port: 2240 });
    await create('direct', on('n2'), '--restart-condition=none', '--publish=mode=host,published=2240,target=80');
    await eventually('the task says why', async () =>
      expect(await tasks('Error')).toMatch(/2240.*address already in use/),
    );
    expect(await ask(n2, 2240)).toEqual(['host']);

    await first.stop();
    const tryAgain = () =>
      cluster.docker.run('service', 'update', '--detach', '--no-resolve-image', '--force', 'direct');
    const creations = n2.engine.docker.spawn(
      'events',
      `--since=${Date.now() / 1000}`,
      '--filter=event=create',
      '--filter=label=com.docker.swarm.service.name=direct',
    );
    await tryAgain();
    await creations.waitFor(/container create/);
    // Long enough for a container that does not wait to have started.
    await sleep(1_500);
    const second = await listen(n2, { port: 2240 });
    await eventually('it fails too', async () =>
      expect((await tasks('Error')).match(/already in use/g)).toHaveLength(2),
    );

    await Promise.all([second.stop(), creations.stop()]);
    await tryAgain();
    await eventually('the next has the port', async () => expect(await ask(n2, 2240)).toEqual(['task']));
  });

  test.concurrent("a healthy task's names resolve from another node, and its address resolves back", async () => {
    await cluster.docker.run('network', 'create', '--driver=overlay', 'db');
    const check = ['--health-cmd=test -e /tmp/well', '--health-interval=500ms', '--health-start-period=5m'];
    await create('peers', on('n2'), '--network=db', '--hostname=peer-{{.Task.Slot}}.{{.Node.Hostname}}', ...check);
    await create('asker', on('n1'), '--network=db');
    const [[, [peer]], [[asker]]] = [
      await cluster.untilSpread('peers', [0, 1]),
      await cluster.untilSpread('asker', [1, 0]),
    ];
    const address = await n2.engine.docker.run('exec', peer, 'hostname', '-i');
    const name = (await n2.engine.docker.run('inspect', '--format={{.Name}}', peer)).slice(1);
    const lookUp = (...query: string[]) =>
      n1.engine.docker.attempt('exec', asker, 'timeout', '3', 'nslookup', ...query);
    const resolves = async (host: string) =>
      (await lookUp('-type=a', `${host}.`)).stdout.includes(`Address: ${address}\n`);

    expect(await resolves('peer-1.n2')).toBe(false);
    await n2.engine.docker.run('exec', peer, 'touch', '/tmp/well');
    await eventually('its host name resolves', async () => expect(await resolves('peer-1.n2')).toBe(true));
    const ownName = /name = (\S+)/.exec(await n2.engine.docker.run('exec', peer, 'nslookup', address))?.[1] ?? '';
    for (const host of ['peer-1.n2.db', peer.slice(0, 12), name, `${name}.db`, ownName]) {
      expect([host, await resolves(host)]).toEqual([host, true]);
    }
    expect((await lookUp(address)).stdout).toContain(`name = ${name}.db\n`);
  });

  test.concurrent("each interface gets its own network's sysctls", async () => {
    // By name and by kind, these come in another order than the service gives them in.
    const kinds = [['--attachable', 'z'], ['--attachable', '--internal', 'a'], ['m'], ['--attachable', 'B']];
    const flags = [];
    for (const [at, kind] of kinds.entries()) {
      const id = await cluster.docker.run(
        'network',
        'create',
        '--driver=overlay',
        `--subnet=10.8${at}.0.0/24`,
        ...kind,
      );
      const sysctls = `net.ipv4.neigh.IFNAME.ucast_solicit=8${at},net.ipv4.conf.IFNAME.log_martians=1`;
      flags.push(`--network=name=${id},"driver-opt=com.docker.network.endpoint.sysctls=${sysctls}"`);
    }
    expect(await create('tuned', on('n1'), '--publish=2250:80', ...flags)).toMatchObject({ code: 0, stderr: '' });
    const [[id]] = await cluster.untilSpread('tuned', [1, 0]);
    const script = `cd /proc/sys/net/ipv4; ip -o -4 address | while read _ dev _ address _; do
      [ $dev = lo ] || echo \${address%.*.*} $(cat neigh/$dev/ucast_solicit conf/$dev/log_martians); done | sort`;
    expect(await n1.engine.docker.lines('exec', id, 'sh', '-c', script)).toEqual([
      expect.stringMatching(/^10\.19\d 3 0$/),
      ...kinds.map((_, at) => `10.8${at} 8${at} 1`),
    ]);
  });
}
