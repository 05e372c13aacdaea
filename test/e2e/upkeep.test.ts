import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { describeInLab, eventually, IMAGE } from '../support/lab/index.ts';
import { LiveCluster } from '../support/live-cluster.ts';

/** Each task of `web` spins up to its limit, which is five times its target. */
const STACK = `
services:
  web:
    image: ${IMAGE}
    init: true
    command: [sh, -c, 'while :; do :; done']
    deploy:
      labels: { starling.autoscale.max: 3, starling.autoscale.cpu: 50%, starling.rebalance: auto }
      resources: { reservations: { cpus: '0.02' }, limits: { cpus: '0.05' } }
      update_config: { order: start-first, monitor: 1s }
  report:
    image: ${IMAGE}
    command: [echo, done]
    deploy:
      mode: replicated-job
      labels: { starling.cron: '*/20 * * * * *', starling.cron.timezone: Europe/Berlin }
`;

async function looksAfterItself() {
  const cluster = await LiveCluster.start('aws', { size: 2, heartbeatMs: 3000 });
  onTestFinished(() => cluster.close());
  const { docker, starling, lab } = cluster;
  const file = join(lab.hub.dir, 'stack.yml');
  await writeFile(file, STACK);
  const deploy = () => starling.run('deploy', '--resolve-image=never', '-f', file, 'shop');
  expect(await deploy()).toContain('has converged');

  const idle = (await cluster.containers('shop_web')).findIndex((ids) => ids.length === 0);
  const [spare, busy] = idle === 0 ? ['n1', 'n2'] : ['n2', 'n1'];
  expect(await starling.run('drain', busy)).toContain(`${busy} is empty`);
  await eventually('a tick has run', async () =>
    expect((await starling.attempt('status')).stdout).toMatch(/job shop_report .*succeeded/),
  );
  const hasThree = async () => expect(await cluster.node(spare).containers('shop_web')).toHaveLength(3);
  await eventually('it has risen', hasThree, 120_000);
  const why = await starling.attempt('why', 'shop_web');
  expect(why.stdout).toMatch(/Scaled from 1 to 3 .*: CPU was at \d+% on 1 task, for a target of 50%/);
  const events = await docker.run('events', '--since=10m', '--until=0s', '--filter=type=service');
  expect(events).toMatch(/autoscale\.cpu=\d+%.*replicas\.new=3/);

  expect(await deploy()).toMatch(/Nothing to change.*3\/3 ready/s);
  const redeployed = await docker.attempt('stack', 'deploy', '--resolve-image=never', '-c', file, 'shop');
  expect(redeployed).toMatchObject({ code: 0, stderr: expect.not.stringContaining('autoscaled') });
  const scaled = await docker.attempt('service', 'scale', '--detach', 'shop_web=1');
  expect(scaled).toMatchObject({ code: 0, stderr: expect.stringContaining('so its count is 3 and not 1') });

  await docker.run('node', 'update', '--availability=active', busy);
  expect(await starling.run('rebalance')).toContain('Moved 1 task.');
  await cluster.untilSpread('shop_web', idle === 0 ? [2, 1] : [1, 2]);
}

describeInLab(
  'a cluster that looks after itself, on emulated AWS',
  () => test('scales, keeps a schedule, drains and rebalances', looksAfterItself),
  ['java'],
);
