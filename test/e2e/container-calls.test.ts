import { createHash, randomBytes } from 'node:crypto';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { built, DockerCli, describeInLab, eventually, IMAGE } from '../support/lab/index.ts';
import { BACKENDS, type Backend, LiveCluster } from '../support/live-cluster.ts';
import { socketCall } from '../support/raw-exec.ts';

const digestOf = (bytes: Buffer) => createHash('sha256').update(bytes).digest('hex');

for (const backend of BACKENDS) {
  const programs = backend === 'aws' ? ['script', 'java'] : ['script'];
  describeInLab(`tasks' containers, reached through the ${backend} backend`, () => suite(backend), programs);
}

function suite(backend: Backend) {
  let cluster: LiveCluster;
  /** On AWS, through `starling connect`. */
  let docker: DockerCli;
  let connected: DockerCli;
  let socket: string;
  let dir: string;
  const onNode = () => cluster.node('n1').engine.docker;
  const processes = async () => onNode().run('top', (await cluster.containers('web')).flat()[0] ?? '');
  const untilGone = (command: string) =>
    eventually(`${command} has ended`, async () => expect(await processes()).not.toContain(command));

  beforeAll(async () => {
    cluster = await LiveCluster.start(backend, { size: 1 });
    dir = cluster.lab.hub.dir;
    socket = join(dir, 'c.sock');
    const script = 'echo out; echo err >&2; trap "echo hup" HUP; trap exit TERM; while :; do sleep 0.2; done';
    const flags = ['--name=web', '--detach', '--no-resolve-image', '--restart-delay=0s'];
    await cluster.docker.run('service', 'create', ...flags, IMAGE, 'sh', '-c', script);
    await cluster.starling.spawn('connect', `--socket=${socket}`).waitFor(/Listening/);
    connected = new DockerCli(cluster.lab.hub, { DOCKER_HOST: `unix://${socket}` });
    docker = backend === 'aws' ? connected : cluster.docker;
    await cluster.untilReplicas('web', '1/1');
  });
  afterAll(() => cluster?.close());

  test('inspect, logs, top, stats and kill need no upgrade, and take any name that the cluster prints', async () => {
    const { docker } = cluster;
    const [id = ''] = (await cluster.containers('web')).flat();
    const task = await docker.run('service', 'ps', '--format={{.ID}}', 'web');
    const ids = await docker.lines('inspect', '--format={{.Id}}', 'web.1', id.slice(0, 12), task);
    expect(ids).toEqual([id, id, id]);
    expect(await docker.run('inspect', '--format={{.Status.ContainerStatus.ContainerID}}', task)).toBe(id);
    expect(await docker.run('top', task)).toContain('echo out');
    expect(await docker.run('stats', '--no-stream', '--format={{.MemUsage}}', 'web.1')).toMatch(/^[\d.]+[KM]iB/);
    const following = docker.spawn('logs', '--follow', 'web.1');
    await following.waitFor(/out/);
    await docker.run('kill', '--signal=HUP', 'web.1');
    await following.waitFor(/hup/);
    expect(await following.interrupt()).toMatchObject({ stdout: 'out\nhup\n', stderr: expect.stringMatching(/^err/) });
  });

  test('exec passes input to its end, keeps the two outputs apart and gives the exit code', async () => {
    const input = randomBytes(backend === 'aws' ? 200_000 : 3_000_000);
    expect(await docker.runWith({ input }, 'exec', '-i', 'web.1', 'sha256sum')).toBe(`${digestOf(input)}  -`);
    const script = 'echo $A; echo bad >&2; exit 7';
    const outcome = await docker.attempt('exec', '--env=A=é', 'web.1', 'sh', '-c', script);
    expect(outcome).toEqual({ code: 7, stdout: 'é\n', stderr: 'bad\n' });
  });

  test('a terminal is resized, and its command is hung up on when the client goes', async () => {
    const call = socketCall(socket);
    const session = await call.exec('web.1', ['sh'], { Tty: true });
    await call.post(`/exec/${session.id}/resize?h=31&w=97`);
    session.stream.write('stty size; sleep 4321\n');
    await session.waitFor('31 97');
    await eventually('it sleeps', async () => expect(await processes()).toContain('sleep 4321'));
    session.stream.destroy();
    await untilGone('sleep 4321');
  });

  test('starling exec takes input and a terminal', async () => {
    const { hub } = cluster.lab;
    const { adminToken, trust } = cluster.controlPlane;
    const env = { ...trust, STARLING_SERVER: cluster.server, STARLING_TOKEN: adminToken };
    const starling = await built('starling');
    const piped = await hub.attempt([...starling, 'exec', '-i', 'web'], { env, input: 'echo a; echo b >&2; exit 3' });
    expect(piped).toEqual({ code: 3, stdout: 'a\n', stderr: 'b\n' });
    const line = `stty rows 20 cols 70; ${starling.join(' ')} exec -it web -- sh -c 'until [ "$(stty size)" = "20 70" ]; do :; done 2>&-; tty; exit 4'`;
    const outcome = await hub.spawn(['script', '-qec', line, '/dev/null'], { env, holdInput: true }).finish();
    expect(outcome).toMatchObject({ code: 4, stdout: expect.stringContaining('/dev/pts/') });
  });

  test('cp goes both ways', async () => {
    // More than any other call may carry, or on AWS more than a frame.
    const content = randomBytes(backend === 'aws' ? 300_000 : 2_500_000);
    await writeFile(join(dir, 'sent'), content);
    for (const [at, client] of [cluster.docker, connected].entries()) {
      await (backend === 'aws' ? connected : client).run('cp', join(dir, 'sent'), `web.1:/tmp/a ${at}`);
      await client.run('cp', `web.1:/tmp/a ${at}`, join(dir, `back${at}`));
      expect(digestOf(await readFile(join(dir, `back${at}`)))).toBe(digestOf(content));
    }
    expect((await docker.attempt('cp', 'web.1:/none', dir)).stderr).toMatch(
      /Could not find the file|No such container:path/,
    );
  });

  test.runIf(backend === 'embedded')("privileges, and containers that are no task's, are refused", async () => {
    const privileged = await docker.attempt('exec', '--privileged', 'web.1', 'true');
    expect(privileged.stderr).toContain('needs allow_privileged: true');
    const stranger = await onNode().run('run', '--detach', '--init', '--network=none', IMAGE, 'sleep', '1d');
    expect((await docker.attempt('top', stranger)).stderr).toContain('No such container');

    const { Id } = await socketCall(cluster.node('n1').engine.url.replace('unix://', '')).post(
      `/containers/${stranger}/exec`,
      { Cmd: ['true'] },
    );
    const task = await docker.run('service', 'ps', '--quiet', '--no-trunc', 'web');
    const reply = await socketCall(socket).post(`/exec/${task}${Id}/start`, { Detach: true });
    expect(reply).toEqual({ message: 'No such exec instance' });
  });

  test.runIf(backend === 'aws')('exec and an upload without starling connect name it', async () => {
    const upload = await cluster.docker.attempt('cp', import.meta.filename, 'web.1:/tmp');
    expect(upload.stderr).toContain('run `starling connect`');
    expect((await cluster.docker.attempt('exec', 'web.1', 'true')).stderr).toContain('run `starling connect`');
  });

  test.runIf(backend === 'embedded')('a command is ended with its client, or with its token', async () => {
    const token = await cluster.starling.run('token', 'create', 'brief');
    const brief = await cluster.starling.with({ STARLING_TOKEN: token }).docker();
    const [quiet, revoked] = [docker, brief].map((client, at) =>
      client.spawn('exec', 'web.1', 'sh', '-c', `echo in; exec sleep 987${at}`),
    );
    await Promise.all([quiet.waitFor(/in/), revoked.waitFor(/in/)]);
    await quiet.stop('SIGKILL');
    await cluster.starling.run('token', 'rm', 'brief');
    expect((await revoked.finish()).code).not.toBe(0);
    await untilGone('sleep 987');
  });

  test.runIf(backend === 'embedded')('an offer of HTTP/2 is still served as a plain call', async () => {
    const script = `require('https').get(process.argv[1], { rejectUnauthorized: false, headers: { connection: 'Upgrade', upgrade: 'h2c' } },
      (reply) => reply.pipe(process.stdout))`;
    expect(await cluster.lab.hub.run([process.execPath, '-e', script, `${cluster.server}/_ping`])).toBe('OK');
  });

  test.runIf(backend === 'embedded')('restart replaces the task', async () => {
    const before = (await cluster.containers('web')).flat();
    await docker.run('restart', 'web.1');
    await eventually('another container runs', async () => {
      expect(await docker.lines('service', 'ps', '--format={{.DesiredState}} {{.CurrentState}}', 'web')).toEqual([
        expect.stringMatching(/^Running Running/),
        expect.stringMatching(/^Shutdown/),
      ]);
    });
    expect(await onNode().run('inspect', '--format={{.State.Status}}', ...before)).toBe('exited');
  });

  test.runIf(backend === 'embedded')('an agent that goes ends its sessions, and can turn exec off', async () => {
    const node = cluster.node('n1');
    const session = docker.spawn('exec', 'web.1', 'sh', '-c', 'echo in; sleep 1d');
    await session.waitFor(/in/);
    await node.agent.stop('SIGKILL');
    expect(await session.finish()).toMatchObject({ code: 1, stderr: expect.stringContaining('to node n1 was lost') });

    await writeFile(join(dir, 'node.yaml'), 'allow_exec: false');
    await node.startAgent(undefined, `--config=${join(dir, 'node.yaml')}`);
    await node.agent.waitFor(/connected to the control plane/);
    await cluster.untilNodesAre('Ready');
    await cluster.untilReplicas('web', '1/1');
    for (const refused of [
      await docker.attempt('exec', 'web.1', 'true'),
      await docker.attempt('cp', 'web.1:/etc/hosts', dir),
      await cluster.starling.attempt('exec', 'web', '--', 'true'),
    ]) {
      expect(refused.stderr).toContain('they need allow_exec: true');
    }
  });
}
