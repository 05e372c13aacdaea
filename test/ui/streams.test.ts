import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { act, follow, openSection, REFUSED, review, see, useBrowser } from '../support/browser.ts';
import { describeInLab, eventually, IMAGE, Registry, ROOT, run } from '../support/lab/index.ts';
import { BACKENDS, type Backend, LiveCluster } from '../support/live-cluster.ts';

beforeAll(() => run([process.execPath, 'scripts/build.mjs', 'ui'], { cwd: ROOT }));

for (const backend of BACKENDS) {
  const programs = backend === 'aws' ? ['chromium', 'java'] : ['chromium', 'docker-registry'];
  describeInLab(`the dashboard on the ${backend} backend`, () => suite(backend), programs);
}

const COUNTER = 'trap exit TERM; while :; do printf "\\033[32m<b>$RUN $((n+=1))\\033[0m\\n"; sleep 0.2; done';

function suite(backend: Backend) {
  let cluster: LiveCluster;
  beforeAll(async () => {
    const size = backend === 'embedded' ? 2 : 1;
    cluster = await LiveCluster.start(backend, {
      size,
      serverFlags: (hub) => [`--allow-registry=${hub.address}:5001`],
    });
    const flags = ['--name=web', '--detach', '--no-resolve-image', '--env=RUN=old', '--constraint=node.hostname==n1'];
    await cluster.docker.run('service', 'create', ...flags, IMAGE, 'sh', '-c', COUNTER);
    await cluster.untilReplicas('web', '1/1');
  });
  afterAll(() => cluster?.close());
  const browser = useBrowser(() => cluster.lab.hub);
  const visit = async (path: string, options = {}) =>
    browser.signIn(await cluster.starling.run('ui', '--no-open'), path, options);

  async function look(page, name: string) {
    if (backend === 'embedded') await review(page, name);
  }

  test('a terminal takes keys, follows the window, ends clearly and is audited', async () => {
    const task = await cluster.docker.run('service', 'ps', '--quiet', '--no-trunc', 'web');
    // A new size may reach the engine just after the command has ended.
    const page = await visit(`/ui/tasks/${task}/terminal`, { expectedErrors: [/status of .*\/resize\?/] });
    const shows = (text: string | RegExp) => page.locator('.xterm-rows').getByText(text).first().waitFor();
    await page.getByRole('button', { name: 'Connect' }).click();
    await shows('#');
    await page.keyboard.type('echo $((6*7))$RUN\n');
    await shows('42old');
    // More than the stream's window, so the page must give credit.
    await page.keyboard.type('yes $(printf %0100d 0) | head -n 12000; echo $((1+1))done\n');
    await shows('2done');
    await page.keyboard.type(
      'set -- $(stty size); echo $((2+2))ready; until [ "$(stty size)" != "$1 $2" ]; do sleep 0.1; done; echo $((1+2))sized\n',
    );
    await shows('4ready');
    await page.setViewportSize({ width: 1000, height: 900 });
    await shows('3sized');
    await look(page, 'terminal');

    await page.keyboard.press('Shift+Tab');
    expect(await page.evaluate('document.activeElement.textContent')).toBe('Disconnect');
    await page.keyboard.press('Tab');
    await page.keyboard.type('exit 7\n');
    await page.getByText('Exited with code 7').waitFor();

    await page.getByLabel('Command').fill('sh -c "sleep 4321"');
    await page.getByRole('button', { name: 'Connect' }).click();
    const processes = async () =>
      cluster.node('n1').engine.docker.run('top', (await cluster.containers('web')).flat()[0]);
    await eventually('it sleeps', async () => expect(await processes()).toContain('sleep 4321'));
    await page.getByRole('button', { name: 'Disconnect' }).click();
    await page.getByText('Disconnected').waitFor();
    await eventually('it has ended', async () => expect(await processes()).not.toContain('sleep 4321'));
    expect(await cluster.starling.run('audit')).toContain('task.exec');
  });

  test('logs have each line once, through a pause and a rollout', async () => {
    const page = await visit('/ui/services/web/logs');
    await page.locator('.log-text').first().waitFor();
    await page.getByRole('button', { name: 'Pause' }).click();
    await cluster.docker.run('service', 'update', '--detach', '--no-resolve-image', '--env-add=RUN=new', 'web');
    const logged = async () => (await cluster.docker.run('service', 'logs', '--raw', 'web')).match(/<b>\w+ \d+/g) ?? [];
    await eventually('the new task logs', async () => expect(await logged()).toContain('<b>new 1'));
    expect(await page.getByText('<b>new').count()).toBe(0);
    await page.getByRole('button', { name: 'Resume' }).click();
    await page.getByText('<b>new 20', { exact: true }).waitFor();
    await page.getByRole('button', { name: 'Pause' }).click();
    const [shown, all] = [await page.locator('.log-text').allTextContents(), await logged()];
    expect(shown).toEqual(all.slice(all.indexOf(shown[0])).slice(0, shown.length));
    await look(page, 'logs');

    await page.getByRole('searchbox').fill('NEW 20');
    const download = page.waitForEvent('download');
    await page.getByRole('button', { name: 'Download' }).click();
    expect(await readFile(await (await download).path(), 'utf8')).toMatch(/^(\S+Z \w{25} stdout <b>new 20\d*\n)+$/);
  });

  test('every view shows the cluster', async () => {
    const page = await visit('/ui/');
    await see(page, 'Capacity');
    for (const [section, text, link, detail] of [
      ['Map', 'web.1', 'web.1, running', 'Container'],
      ['Nodes', 'manager', 'n1', 'linux/'],
      ['Events', 'Created'],
      ['Stacks', 'No stack'],
      ['Services', '1/1 running', 'web', 'Restarts'],
      ['Networks', 'overlay', 'ingress', 'Attachable'],
      ...['Volumes', 'Secrets', 'Configs'].map((section) => [section, `No ${section}`]),
      ['Tokens', 'Role'],
      ['Audit', 'service.create'],
    ]) {
      await openSection(page, section);
      await see(page, text);
      if (!link) continue;
      await follow(page, link);
      await see(page, detail);
    }
  });

  test('`starling ui` signs a browser in, until it signs out', async () => {
    const page = await visit('/ui/', REFUSED);
    expect(await page.context().cookies()).toMatchObject([
      { name: '__Host-starling-2378', httpOnly: true, secure: true, sameSite: 'Strict' },
    ]);

    const script = page.waitForResponse(/main-\w+\.js$/);
    await page.goto('/');
    expect((await script).headers()).toMatchObject({ 'content-encoding': 'gzip' });
    expect(page.url()).toBe(`${cluster.server}/ui/`);

    await page.getByRole('button', { name: 'Sign out' }).click();
    await page.getByText('starling ui').waitFor();
    expect(await page.context().cookies()).toEqual([]);
    expect(await page.locator('.demo-mark').count()).toBe(0);
  });

  if (backend !== 'embedded') return;
  test("the socket's user gets a link, and the fingerprint of the certificate that is served", async () => {
    const { hub } = cluster.lab;
    const { stdout, stderr } = await cluster.starling.attempt('ui', '--no-open', '--data-dir', join(hub.dir, 'server'));
    const page = await browser.signIn(stdout.trim());
    expect(await page.locator('.identity').textContent()).toBe('local:socket admin');

    const peek = `const socket = require('node:tls').connect(2378, '${hub.address}', { rejectUnauthorized: false }, () => {
      console.log(socket.getPeerCertificate().fingerprint256);
      socket.end();
    })`;
    expect(stderr.trim().split('\n').at(-1)).toBe(await hub.run([process.execPath, '-e', peek]));
  });

  test('a service is scaled, given a private image with its stored login, and drained from a node', async () => {
    const { docker, lab } = cluster;
    const registry = await Registry.start(lab, { password: true });
    const { engine } = cluster.node('n1');
    const [first, second] = [await registry.push(engine, 'api:1'), await registry.push(engine, 'api:2', '2')];
    await registry.login(docker);
    const flags = ['--name=api', '--detach', '--with-registry-auth', '--update-parallelism=0', '--stop-signal=KILL'];
    await docker.run('service', 'create', ...flags, first.image, 'sh', '-c', 'echo variant $VARIANT; sleep 999');
    const page = await visit('/ui/services/api');

    await act(page, 'Scale', () => page.getByLabel('Replicas').fill('2'));
    await see(page, '2/2 running');
    await act(page, 'Change image', () => page.getByLabel('Image', { exact: true }).fill(second.image));
    await page.getByTitle(`${second.image}@${second.digest}`).waitFor();
    // No engine has the image or a login of its own.
    await follow(page, 'Logs');
    await eventually('both have it', async () => expect(await page.getByText('variant 2').count()).toBe(2));

    expect((await cluster.containers('api'))[1]).not.toEqual([]);
    await page.goto('/ui/nodes/n2');
    await act(page, 'Drain');
    await see(page, 'The node is empty.');
    await cluster.untilSpread('api', [2, 0]);
  });
}
