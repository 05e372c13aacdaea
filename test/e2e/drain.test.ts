import { afterAll, beforeAll, expect, test } from 'vitest';
import { describeInLab, IMAGE } from '../support/lab/index.ts';
import { LiveCluster } from '../support/live-cluster.ts';

describeInLab('draining and rebalancing', () => {
  let cluster: LiveCluster;
  beforeAll(async () => {
    cluster = await LiveCluster.start('embedded', { size: 2 });
  });
  afterAll(() => cluster?.close());

  /** The fewest healthy containers at any moment since then, by the engines' own events. */
  async function fewestHealthy(since: number, atFirst: number): Promise<number> {
    const span = [`--since=${since / 1000}`, `--until=${Date.now() / 1000}`];
    const flags = [
      ...span,
      '--filter=label=com.docker.swarm.service.name=web',
      '--format={{.TimeNano}} {{.ID}} {{.Action}}',
    ];
    const events = await Promise.all(cluster.nodes.map(({ engine }) => engine.docker.lines('events', ...flags)));
    const changes = events
      .flat()
      .sort()
      .flatMap((line) => / (\w+ (?:health_status: healthy|kill))$/.exec(line)?.[1] ?? []);
    let healthy = atFirst;
    const counts = [...new Set(changes)].map((change) => (healthy += change.endsWith('kill') ? -1 : 1));
    expect(counts).toHaveLength(4);
    return Math.min(...counts);
  }

  test('a node is emptied and filled again, and no healthy task is ever missing', async () => {
    const { docker, starling, nodes } = cluster;
    const { name } = nodes[0];
    const create = (...flags: string[]) =>
      docker.run('service', 'create', '--detach', '--no-resolve-image', '--init', ...flags);
    const health = ['--health-cmd=test -e /tmp/up', '--health-interval=500ms', '--health-start-period=60s'];
    const script = 'sleep 1; mkdir -p /tmp; touch /tmp/up; sleep 1d';
    await create('--name=web', '--replicas=2', '--update-order=start-first', ...health, IMAGE, 'sh', '-c', script);
    await create('--name=db', '--replicas=2', '--mount=source=data,target=/data', IMAGE, 'sleep', '1d');
    await cluster.untilReplicas('web', '2/2');
    await cluster.untilReplicas('db', '2/2');
    const since = Date.now();

    expect(await starling.attempt('drain', name)).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/warning: db\.\d keeps data on .*, in data.*\n.*add --yes/),
    });
    const drained = await starling.run('drain', '--yes', name);
    expect(drained).toContain(`${name} is empty`);
    expect(await nodes[0].engine.docker.lines('ps', '--quiet')).toEqual([]);

    await docker.run('node', 'update', '--availability=active', name);
    expect(await starling.run('rebalance', '--dry-run')).toMatch(/db is left alone.*\nweb\.\d: .*\nWould move 1 task/);
    const moved = await starling.run('rebalance');
    expect(moved).toContain('Moved 1 task.');
    await cluster.untilSpread('web', [1, 1]);
    expect(JSON.parse(await starling.run('rebalance', '--json')).Moves).toEqual([]);
    expect(await fewestHealthy(since, 2)).toBe(2);
  });
});
