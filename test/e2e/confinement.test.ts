import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { describeInLab, IMAGE } from '../support/lab/index.ts';
import { LiveCluster } from '../support/live-cluster.ts';

describeInLab("a deployer's writes", () => {
  let cluster: LiveCluster;
  beforeAll(async () => {
    cluster = await LiveCluster.start('embedded', { size: 1 });
  });
  afterAll(() => cluster?.close());

  async function compose(fields = {}): Promise<string> {
    const file = join(cluster.lab.hub.dir, 'shop.yml');
    const web = {
      ...{ image: IMAGE, init: true, command: ['sleep', '1d'], cap_drop: ['ALL'], cap_add: ['NET_BIND_SERVICE'] },
      ...{ networks: ['default', 'proxy'], secrets: ['key'], volumes: ['data:/data'] },
      deploy: { update_config: { monitor: '1s' } },
      ...fields,
    };
    const shared = { networks: { proxy: { external: true } }, secrets: { key: { file: `${file}.key` } } };
    await writeFile(`${file}.key`, 'one');
    await writeFile(file, JSON.stringify({ version: '3.9', services: { web }, volumes: { data: {} }, ...shared }));
    return file;
  }

  test('what the stock CLI sends passes, and a bind mount does not', async () => {
    await cluster.docker.run('network', 'create', '--driver=overlay', 'proxy');
    const grant = ['--role=deployer', '--stack=shop', '--network=proxy'];
    const STARLING_TOKEN = await cluster.starling.run('token', 'create', 'ci', ...grant);
    const starling = cluster.starling.with({ STARLING_TOKEN });
    const docker = await starling.docker();
    const stackDeploy = (file) => ['stack', 'deploy', '--resolve-image=never', '-c', file, 'shop'];
    const deploy = (file) => ['deploy', '--resolve-image=never', '-f', file, 'shop'];
    const refusal = { code: 1, stderr: expect.stringContaining('needs the right host.mount') };

    await docker.run(...stackDeploy(await compose()));
    await docker.run(...stackDeploy(await compose()));
    await starling.run(...deploy(await compose()));
    await cluster.untilReplicas('shop_web', '1/1');
    expect(await docker.run('exec', 'shop_web.1', 'cat', '/run/secrets/key')).toBe('one');
    await docker.run('service', 'update', '--detach', '--label-add=a=b', 'shop_web');
    await docker.run('service', 'rollback', '--detach', 'shop_web');
    const plain = ['--detach', '--no-resolve-image', '--label=com.docker.stack.namespace=shop', '--replicas=0'];
    await docker.run('service', 'create', '--name=shop_plain', ...plain, IMAGE);

    const bound = await compose({ volumes: [`${cluster.lab.hub.dir}:/host:ro`] });
    expect(await docker.attempt(...stackDeploy(bound))).toMatchObject(refusal);
    expect(await starling.attempt(...deploy(bound))).toMatchObject(refusal);

    await cluster.docker.run(...stackDeploy(bound));
    await docker.run('service', 'scale', '--detach', 'shop_web=0');
    await docker.run(...stackDeploy(bound));
    expect(await docker.attempt('service', 'update', '--detach', '--user=1', 'shop_web')).toMatchObject(refusal);
  });
});
