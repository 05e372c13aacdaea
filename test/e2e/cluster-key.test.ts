import { readdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { BACKENDS, LiveCluster } from '../support/live-cluster.ts';

test.each(BACKENDS)('on %s, a rotation that is killed finishes when run again', async (backend) => {
  const cluster = await LiveCluster.start(backend, { size: 1 });
  onTestFinished(() => cluster.close());
  const { docker, starling, controlPlane, lab } = cluster;
  const folder = join(lab.hub.dir, 'server');
  const firstKey = backend === 'embedded' && (await readFile(join(folder, 'cluster.key')));
  const restart = async () => {
    await controlPlane.beginOutage();
    await controlPlane.aws?.control('recycle');
    await controlPlane.endOutage();
  };
  await docker.runWith({ input: 'hush' }, 'secret', 'create', 'key', '-');
  await cluster.createSleeper('shell');
  const joinToken = await docker.run('swarm', 'join-token', '--quiet', 'worker');

  const killed = starling.spawn('rotate-cluster-key');
  await killed.waitFor(/Changing to cluster key 2/);
  await killed.stop('SIGKILL');
  await restart();
  await cluster.untilReplicas('shell', '1/1');
  const session = starling.spawn(
    'exec',
    'shell',
    '--',
    'sh',
    '-c',
    'until [ -e /end ]; do echo tick; sleep 1; done; echo end',
  );
  await session.waitFor(/tick/);
  expect(await starling.run('rotate-cluster-key')).toContain('Everything is under cluster key 2');
  // Only the second rotation has a parameter to delete.
  if (controlPlane.aws) expect(await starling.run('rotate-cluster-key')).toContain('Everything is under cluster key 3');
  await starling.run('exec', 'shell', 'touch', '/end');
  expect(await session.succeed()).toMatch(/^(tick\n)+end$/);
  await restart();

  await cluster.createSleeper('keeper', '--secret=key');
  const [[id]] = await cluster.untilSpread('keeper', [1]);
  expect(await cluster.node('n1').engine.docker.run('exec', id, 'cat', '/run/secrets/key')).toBe('hush');
  expect(await docker.run('swarm', 'join-token', '--quiet', 'worker')).toBe(joinToken);

  if (controlPlane.aws) {
    const { parameters, calls } = await controlPlane.aws.control('report');
    expect(parameters).toEqual([expect.stringMatching(/^\/starling\/cluster-keys\/.+\/3$/)]);
    expect(calls.filter(({ allowed }) => !allowed)).toEqual([]);
  } else {
    expect((await readdir(folder)).filter((name) => name.startsWith('cluster.key'))).toEqual(['cluster.key']);
    await controlPlane.beginOutage();
    await writeFile(join(folder, 'cluster.key'), firstKey);
    await expect(controlPlane.endOutage()).rejects.toThrow('the tables need cluster key number 2');
  }
});
