import { afterAll, beforeAll, expect, test } from 'vitest';
import { describeInLab, eventually, IMAGE } from '../support/lab/index.ts';
import { LiveCluster } from '../support/live-cluster.ts';

describeInLab('seeing a cluster from one terminal', () => {
  let cluster: LiveCluster;
  beforeAll(async () => {
    cluster = await LiveCluster.start('embedded', { size: 1 });
  });
  afterAll(() => cluster?.close());

  const create = (name: string, flags: string[], script: string) =>
    cluster.docker.run(
      ...['service', 'create', `--name=${name}`, '--detach', '--no-resolve-image', '--init', ...flags],
      ...[IMAGE, 'sh', '-c', script],
    );

  test("`docker ps` says what the node's own engine says", async () => {
    const { docker, nodes } = cluster;
    await docker.run('network', 'create', '--driver=overlay', 'back');
    const flags = ['--publish=mode=host,published=8081,target=80', '--network=back', '--container-label=tier=web'];
    await create(
      'web',
      [...flags, '--mount=source=data,target=/data', '--health-cmd=true', '--health-interval=1s'],
      'sleep 1d',
    );
    await cluster.untilReplicas('web', '1/1');
    await create('once', ['--restart-condition=none'], 'exit 3');
    await eventually('the task has failed', async () => {
      expect(await docker.lines('ps', '--all', '--quiet', '--filter=exited=3')).toHaveLength(1);
    });

    const fields = ['ID', 'Names', 'Image', 'Command', 'State', 'Status', 'Ports', 'Mounts', 'Labels'];
    const format = `--format=${fields.map((field) => `{{.${field}}}`).join('|')}`;
    const filters = 'name=^web status=exited publish=8081 expose=80 publish=80 volume=data health=healthy';
    const queries = [
      [],
      ['--all'],
      ['--last=1'],
      ...`${filters} ancestor=${IMAGE}`.split(' ').map((each) => [`--filter=${each}`]),
    ];
    const comparable = (row: string) =>
      row
        .replace(/Less than a second|About a minute|\d+ (second|minute)s?/, 'a while')
        .replace(/, (\[::\]|::):8081->80\/tcp/, '')
        .split('|')
        .map((cell) => cell.split(',').sort().join());
    for (const query of queries) {
      const [ours, engines] = await Promise.all(
        [docker, nodes[0].engine.docker].map((cli) => cli.lines('ps', '--no-trunc', format, ...query)),
      );
      expect(ours.map(comparable), query.join()).toEqual(engines.map(comparable));
    }
    // The engine knows an overlay by another name.
    expect(await docker.lines('ps', '--all', '--filter=network=back', '--format={{.Networks}}')).toEqual(['back']);
    await docker.run('service', 'rm', 'web', 'once');
  });

  test('`docker service logs` gives the lines of all tasks in time order', async () => {
    await create(
      'chat',
      ['--replicas=3', '--restart-condition=none'],
      'for n in $(seq 20); do echo $n; sleep 0.1; done',
    );
    const lines = await eventually('every line is written', async () => {
      const all = await cluster.docker.lines('service', 'logs', '--timestamps', '--raw', 'chat');
      expect(all).toHaveLength(60);
      return all.map((line) => line.split(' ')[0]);
    });
    expect(lines).toEqual(lines.toSorted());
    await cluster.docker.run('service', 'rm', 'chat');
  });

  test('`starling why` and `starling status` explain what a new user gets wrong', async () => {
    const { docker, nodes } = cluster;
    const starling = cluster.starling.with({
      STARLING_TOKEN: await cluster.starling.run('token', 'create', '--read-only', 'reader'),
    });
    await create('fine', [], 'sleep 1d');
    await create('undone', ['--rollback-monitor=1s', '--restart-delay=0s'], 'sleep 1d');
    await cluster.untilReplicas('fine', '1/1');
    await cluster.untilReplicas('undone', '1/1');
    expect(await starling.run('status')).toMatch(/Nodes +1 ready.*Nothing is wrong\.$/s);
    expect(await starling.run('why', 'fine')).toBe('service fine: 1/1 running. Nothing is wrong.');
    expect(await starling.run('why', 'fine.1')).toBe('task fine.1: running. Nothing is wrong.');
    expect(await starling.run('why', 'n1')).toMatch(/^node n1: ready, \d tasks?\. Nothing is wrong/);

    for (const port of [8082, 8083]) {
      const script = `net.createServer().listen(${port}, () => console.log('up'))`;
      await nodes[0].host.spawn([process.execPath, '-e', script]).waitFor(/up/);
    }
    const once = '--restart-condition=none';
    const sick = ['--health-cmd=echo no database; exit 1', '--health-interval=1s', '--health-retries=1'];
    const cases: [string, string[], string, RegExp][] = [
      ['crash', ['--restart-delay=1h'], 'echo starting; echo bad config >&2; exit 3', /code 3.*\| bad config/s],
      // The shell outlives the kill, since the engine may miss one that ends the container at once.
      [
        'hog',
        [once, '--limit-memory=16m'],
        'tail /dev/zero; sleep 2; exit 137',
        /out of memory, at its limit of 16 MiB/,
      ],
      ['sick', [once, ...sick], 'sleep 1d', /health check said:\s+\| no database/],
      ['picky', ['--constraint=node.labels.gpu==yes'], 'true', /n1: the constraint node.labels.gpu==yes is not met/],
      ['greedy', ['--reserve-memory=900g'], 'true', /n1: too little memory: the task reserves 900 GiB/],
      ['bound', [once, '--publish=mode=host,published=8082,target=80'], 'true', /Another program.*8082/],
      ['stored', ['--mount=type=cluster,source=disk,target=/disk'], 'true', /there is no cluster volume disk/],
      ['meshed', ['--publish=8083:80'], 'sleep 1d', /port 8083\/tcp is taken by another program on n1/],
    ];
    for (const [name, flags, script] of cases) await create(name, flags, script);
    await docker.run('service', 'update', '--detach', '--no-resolve-image', '--image=127.0.0.1:1/typo', 'fine');
    await docker.run('service', 'update', '--detach', '--args=false', '--update-failure-action=rollback', 'undone');
    await eventually('the rollback is explained', async () => {
      expect(await starling.run('why', 'undone')).toMatch(/was rolled back.*exited with code 1/s);
    });
    await docker.run('service', 'rm', 'undone');
    const expected = [...cases, ['fine', [], '', /update is paused.*cannot get the image.*typo/s] as const];
    for (const [name, , , words] of expected) {
      await eventually(`${name} is explained`, async () => {
        const seen = await starling.attempt('why', name);
        expect(seen).toMatchObject({ code: 1, stdout: expect.stringMatching(words) });
      });
    }
    const status = await starling.attempt('status', '--json');
    expect(status.code).toBe(1);
    expect(JSON.parse(status.stdout).Diagnoses.map(({ Name }) => Name)).toEqual(expected.map(([name]) => name).sort());
  });
});
