import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { describeInLab, eventually, IMAGE } from '../support/lab/index.ts';
import { LiveCluster } from '../support/live-cluster.ts';

describeInLab('scheduled jobs', () => {
  let cluster: LiveCluster;
  beforeAll(async () => {
    cluster = await LiveCluster.start('embedded', { size: 1 });
  });
  afterAll(() => cluster?.close());

  /** Without --detach. */
  const create = (name: string, cron: string, script: string, ...flags: string[]) =>
    cluster.docker.run(
      ...['service', 'create', '--no-resolve-image', '--restart-condition=none', `--name=${name}`, ...flags],
      ...[`--label=starling.cron=${cron}`, IMAGE, 'sh', '-c', script],
    );

  test.concurrent('starling run gives all the output of a brief job, and its exit code', async () => {
    await create('brief', '@yearly', 'seq 5000; echo oops >&2; exit 7', '--mode=replicated-job');
    expect(await cluster.docker.lines('service', 'ps', '--quiet', 'brief')).toEqual([]);
    await cluster.docker.run('service', 'update', '--force', 'brief');
    expect(await cluster.docker.run('service', 'ls', '--filter=name=brief', '--format={{.Replicas}}')).toBe(
      '0/0 (0/1 completed)',
    );
    const { code, stdout, stderr } = await cluster.starling.attempt('run', 'brief');
    expect(stdout.trim()).toBe(Array.from({ length: 5000 }, (_, at) => at + 1).join('\n'));
    expect([code, stderr]).toEqual([7, expect.stringMatching(/^oops\n.*The job failed/s)]);
  });

  test.concurrent('and each line once, of a slow one with a terminal', async () => {
    await create('slow', '@yearly', 'for n in 1 2 3; do echo $n; sleep 1; done', '--mode=global-job', '--tty');
    expect((await cluster.starling.run('run', 'slow')).split(/\s+/)).toEqual(['1', '2', '3']);
  });

  test.concurrent('a deployed schedule runs, and status shows its result', async () => {
    const file = join(cluster.lab.hub.dir, 'shop.yml');
    for (const cron of ['@yearly', '*/3 * * * * *']) {
      const deploy = { mode: 'replicated-job', labels: { 'starling.cron': cron } };
      await writeFile(file, JSON.stringify({ services: { report: { image: IMAGE, command: ['true'], deploy } } }));
      expect(await cluster.starling.run('deploy', '--resolve-image=never', '-f', file, 'shop')).toMatch(/converged/);
    }
    await eventually('a run has succeeded', async () =>
      expect((await cluster.starling.attempt('status')).stdout).toMatch(/job shop_report .*succeeded.* next /),
    );
  });
});
