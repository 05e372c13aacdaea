import { mkdir, readdir, readFile, symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { VERSION } from '../../core/util/version.ts';
import { describeInLab, Lab, ROOT, run } from '../support/lab/index.ts';

describeInLab('the package, packed from a fresh copy and installed elsewhere', suite, ['git', 'npm', 'curl']);

function suite() {
  let lab: Lab;
  const at = (...path: string[]) => join(lab.dir, ...path);
  const bin = (name: string) => at('home/node_modules/.bin', name);

  beforeAll(async () => {
    lab = await Lab.create();
    await Promise.all(['source', 'home'].map((name) => mkdir(at(name))));
    const copy =
      'git ls-files -z --cached --others --exclude-standard | tar --null --ignore-failed-read -cT - | tar -xC "$0"';
    await run(['sh', '-ec', copy, at('source')], { cwd: ROOT });
    await symlink(join(ROOT, 'node_modules'), at('source/node_modules'));
    const npm = (cwd: string, ...args: string[]) =>
      lab.hub.run(['npm', '--offline', '--no-audit', '--no-update-notifier', ...args], { cwd, timeoutMs: 150_000 });
    await npm(at('source'), 'pack', `--pack-destination=${lab.dir}`);
    // A lab has no registry, so the one dependency is linked. Were there another, the install would fail.
    const packages = [at(`starling-${VERSION}.tgz`), join(ROOT, 'node_modules/lmdb')];
    await npm(at('home'), 'install', '--prefix=.', '--ignore-scripts', ...packages);
  });
  afterAll(() => lab?.close());

  test('holds the commands, the licence and the notices of what is bundled, and no source', async () => {
    const folder = at('home/node_modules/starling');
    expect(await readdir(folder)).toEqual(['LICENSE', 'README.md', 'dist', 'docs', 'package.json']);
    for (const command of ['starling', 'starling-agent']) {
      expect(await lab.hub.run([bin(command), '--version'])).toBe(VERSION);
      expect(await lab.hub.run([bin(command), '--help'])).toMatch(new RegExp(`^Usage: ${command} `));
      const notices = await readFile(join(folder, `dist/${command}.notices.txt`), 'utf8');
      expect(notices).toMatch(/^dockerode \S+ \(Apache-2.0\)\s+Apache License/m);
      expect(notices).not.toMatch(/^vitest /m);
    }
    expect(await readFile(join(folder, 'dist/ui/notices.txt'), 'utf8')).toMatch(/^preact \S+ \(MIT\)/m);
  });

  test("builds the agent's executable, as `starling host add` does", async () => {
    const build = [bin('starling'), 'host', 'build-agent', `--out=${at('agent')}`];
    await lab.hub.run(build, { env: { XDG_CACHE_HOME: at('cache') }, timeoutMs: 110_000 });
    expect(await lab.hub.run([at('agent/starling-agent'), '--version'])).toBe(VERSION);
  });

  test('starling up runs a service, and serves the dashboard', async () => {
    const host = await lab.addHost('user');
    const up = host.spawn([bin('starling'), 'up', '--example'], { cwd: host.dir });
    const [, url = ''] = await up.waitFor(/The example answers at (\S+)/, 100_000);
    expect(await host.run(['busybox', 'wget', '-qO-', url])).toContain('Hello from Starling');
    const [, dashboard = ''] = await up.waitFor(/The dashboard is at (\S+)/);
    expect(await host.run(['curl', '--silent', '--insecure', dashboard])).toContain('<title>Starling</title>');
    expect((await up.interrupt()).code).toBe(0);
  });
}
