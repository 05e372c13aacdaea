import { existsSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { describeInLab, eventually, IMAGE, Lab, run } from '../support/lab/index.ts';

describeInLab('the lab', () => {
  test('runs containers on a closed network, cuts a host off, and leaves nothing behind', async () => {
    const lab = await Lab.create();
    onTestFinished(() => lab.close());
    const { host, docker } = await lab.addEngine('n1');
    expect(await docker.run('info', '--format={{.Name}}')).toBe('n1');
    for (const each of [lab.hub, host]) expect(await each.run(['ip', 'route', 'show', 'default'])).toBe('');

    const id = await docker.run('run', '-d', '-p', '80:80', IMAGE, 'httpd', '-f', '-h', '/etc');
    const pid = await docker.run('inspect', '--format={{.State.Pid}}', id);
    const get = () => lab.hub.run(['timeout', '1', 'busybox', 'wget', '-qO-', `http://${host.address}/group`]);
    await eventually('the container answers', async () => expect(await get()).toContain('nogroup'));
    await host.cutOff();
    await expect(get()).rejects.toThrow('exited with');
    await host.reconnect();
    await eventually('the container answers again', get);

    await lab.close();
    expect(existsSync(`/proc/${pid}`)).toBe(false);
    expect(existsSync(lab.dir)).toBe(false);
    expect(await run(['ip', 'netns', 'list'])).not.toContain(lab.name);
  });
});

describeInLab(
  "a lab's dockerd",
  () => {
    test('is the newest, unless another was asked for', async () => {
      const lab = await Lab.create();
      onTestFinished(() => lab.close());
      const wanted = process.env.STARLING_TEST_ENGINE ?? '28';
      const system = await run(['dockerd', '--version']);
      expect(await lab.hub.run(['dockerd', '--version'])).toContain(
        wanted === 'system' ? system : `version ${wanted}.`,
      );
    });
  },
  [],
  ['28'],
);
