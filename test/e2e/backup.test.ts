import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { graphOf } from '../infra/deployment.ts';
import { describeInLab } from '../support/lab/index.ts';
import { LiveCluster } from '../support/live-cluster.ts';

describeInLab('backup and restore', () => {
  // On a fresh machine this installs SST's platform, which the test's own time has no room for.
  beforeAll(() => graphOf('trial'));

  test('a cluster moves to AWS and back, and its container never notices', async ({ onTestFinished, onTestFailed }) => {
    let cluster = await LiveCluster.start('embedded', { size: 1 });
    const { lab } = cluster;
    onTestFinished(() => lab.close());
    onTestFailed(() => console.error(lab.logs()));
    await lab.hub.run(['sh', '-c', 'echo -n value > secret'], { cwd: lab.hub.dir });
    await cluster.docker.run('secret', 'create', 'key', join(lab.hub.dir, 'secret'));
    await cluster.createSleeper('web', '--secret=key');
    await cluster.untilReplicas('web', '1/1');
    const [[original]] = await cluster.containers('web');
    const nodes = await cluster.docker.lines('node', 'ls', '--quiet');

    for (const [moves, backend] of (['aws', 'embedded'] as const).entries()) {
      const file = join(lab.hub.dir, `to-${backend}.backup`);
      const passphrase = { STARLING_PASSPHRASE: 'correct horse' };
      expect(await cluster.starling.with(passphrase).run('backup', file)).toMatch(/1 node, 1 service, 1 secret/);
      expect(cluster.controlPlane.aws?.denials ?? []).toEqual([]);
      await cluster.node('n1').agent.stop();
      await cluster.controlPlane.beginOutage();

      cluster = await cluster.withNewControlPlane(backend);
      await cluster.starling.with(passphrase).run('restore', file);
      await cluster.node('n1').startAgent(await cluster.docker.run('swarm', 'join-token', '--quiet', 'worker'));
      await cluster.untilNodesAre('Ready');
      expect(await cluster.docker.lines('node', 'ls', '--quiet')).toEqual(nodes);

      await cluster.docker.run('service', 'scale', '--detach', `web=${moves + 2}`);
      const [containers] = await cluster.untilSpread('web', [moves + 2]);
      expect(containers).toContain(original);
      const { docker } = cluster.node('n1').engine;
      for (const id of containers) expect(await docker.run('exec', id, 'cat', '/run/secrets/key')).toBe('value');
      await cluster.untilReplicas('web', `${moves + 2}/${moves + 2}`);
    }
  });
}, ['java']);
