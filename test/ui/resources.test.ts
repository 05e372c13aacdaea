import { describe, expect, test } from 'vitest';
import {
  act,
  callsWithin,
  follow,
  lacksBrowser,
  openSection,
  review,
  see,
  setVisibility,
  useDashboard,
} from '../support/browser.ts';
import type { FakeDataPlane } from '../support/sim/data-plane.ts';

describe.skipIf(lacksBrowser)('networks, volumes, secrets, configs, events, tokens and the audit trail', () => {
  const dashboard = useDashboard();
  const link = (page, name: string) => page.getByRole('main').getByRole('link', { name, exact: true }).first();
  const press = (within, name: string) => within.getByRole('button', { name, exact: true }).click();

  test.for([
    ['network', 'shop_default', 'shop_api', 'Gateway'],
    ['volume', 'shop-db', 'shop_db', 'published'],
    ['secret', 'shop_db_password', 'shop_db', 'never shown'],
    ['config', 'edge_traefik.yml', 'edge_proxy', 'entryPoints:'],
  ])('a %s shows what uses it, and a viewer cannot remove it', async ([kind, name, user, detail]) => {
    const page = await dashboard.visit(`/ui/${kind}s`, { token: 'wallboard' });
    await page.getByRole('row', { name }).getByRole('link', { name: user, exact: true }).waitFor();
    await review(page, `${kind}s`);
    await link(page, name).click();
    await page.getByText(detail).waitFor();
    await link(page, user).waitFor();
    expect(await page.getByRole('button', { name: 'Remove' }).count()).toBe(0);
    await review(page, kind);
  });

  test("a viewer checks a network's paths, and sees the fix for one that fails", async () => {
    const [one, other] = dashboard.demo.cluster.nodes;
    const { prober: near } = one.dataPlane as FakeDataPlane;
    const { prober: far } = other.dataPlane as FakeDataPlane;
    const page = await dashboard.visit('/ui/networks/ingress', { token: 'wallboard' });
    await see(page, 'Not checked lately');
    near.links.set(other.id, {});
    far.links.set(one.id, { isHeard: true });
    await press(page, 'Check now');
    await page.getByRole('status').getByText('1 of 10 paths fails.').waitFor();
    await see(page, 'Open UDP 4789 on core-1 from core-2');
    await page.getByRole('row', { name: 'core-1 and core-2 None' }).waitFor();
    await review(page, 'network-paths');

    near.links.delete(other.id);
    far.links.delete(one.id);
    await press(page, 'Check now');
    await see(page, '10 of 10 paths work.');
    await page.reload();
    await page.getByRole('row', { name: /core-1 and core-2 Direct .* 1450/ }).waitFor();
  });

  test('removing asks first, is refused for what is in use, and shows among the events', async () => {
    const { docker } = dashboard.demo;
    await docker.ok('POST', '/configs/create', { Name: 'spare', Data: Buffer.from('<i>é</i>').toString('base64') });
    const page = await dashboard.visit('/ui/secrets/shop_db_password', { expectedErrors: [/status of (400|404)/] });
    await press(page, 'Remove');
    await press(page.getByRole('dialog', { name: 'Remove secret shop_db_password?' }), 'Remove');
    await page.getByRole('alert').getByText('is in use').waitFor();

    await page.goto('/ui/configs/spare');
    await page.getByText('<i>é</i>').waitFor();
    await press(page, 'Remove');
    await press(page.getByRole('dialog', { name: 'Remove config spare?' }), 'Remove');
    await page.waitForURL('/ui/configs');
    expect((await docker.call('GET', '/configs/spare')).status).toBe(404);

    await page.goto('/ui/events');
    await page.getByRole('row', { name: /spare Removed/ }).waitFor();
    await review(page, 'events');
    await page.getByLabel('Type').selectOption('config');
    await page.getByRole('searchbox').fill('spare');
    await page.reload();
    await expect
      .poll(() => page.locator('[data-title=Event]').allTextContents())
      .toEqual(['Removed\u00a0config', 'Created\u00a0config']);
  });

  test("a network and a volume are removed, and the host's network cannot be", async () => {
    const { docker } = dashboard.demo;
    const ClusterVolumeSpec = { AccessMode: { Scope: 'single', Sharing: 'none', MountVolume: {} } };
    await docker.ok('POST', '/networks/create', { Name: 'unused', Driver: 'overlay' });
    await docker.ok('POST', '/volumes/create', { Name: 'unused', Driver: 'disks', ClusterVolumeSpec });
    // The page of what is being removed may ask once more for it, and for its last check.
    const page = await dashboard.visit('/ui/networks/host', { expectedErrors: [/status of 404.*(unused|\/check)/] });
    await see(page, 'Details');
    expect(await page.getByRole('button', { name: 'Remove' }).count()).toBe(0);
    for (const kind of ['networks', 'volumes']) {
      await page.goto(`/ui/${kind}/unused`);
      await act(page, 'Remove');
      await page.waitForURL(`/ui/${kind}`);
      await expect.poll(async () => (await docker.call('GET', `/${kind}/unused`)).status).toBe(404);
    }
  });

  test('an open list of events gains new ones, and keeps the old ones once', async () => {
    const create = (Name: string) => dashboard.demo.docker.ok('POST', '/configs/create', { Name, Data: 'eA==' });
    await create('later-1');
    const page = await dashboard.visit('/ui/events?search=later');
    await see(page, 'later-1');
    const asked = page.waitForRequest(/events.*cursor=/);
    await create('later-2');
    await see(page, 'later-2');
    await asked;
    expect(await page.locator('[data-title=Object]').allTextContents()).toEqual(['later-2', 'later-1']);
  });

  test.for([
    ['deployer', ['Change image', 'Connect', 'Edit labels', 'Remove', 'Restart', 'Scale']],
    ['viewer', []],
  ] as const)('a %s of one stack sees no other, and only its own actions', async ([Role, actions]) => {
    if (Role === 'deployer')
      await dashboard.demo.docker.ok('POST', '/networks/create', { Name: 'lent', Driver: 'overlay' });
    const scope = { Stacks: ['edge'], ...(Role === 'deployer' && { Networks: ['lent'] }) };
    const { Token } = await dashboard.demo.docker.ok('POST', '/starling/tokens', { Name: Role, Role, ...scope });
    const page = await dashboard.visit('/ui/', { token: Token });
    const offered = new Set<string>();
    async function check(text: string) {
      await see(page, text);
      await page.getByText('Loading…').first().waitFor({ state: 'detached' });
      const main = page.getByRole('main');
      expect(await main.innerHTML(), page.url()).not.toMatch(/shop|monitoring|backoffice|role="alert"/);
      const buttons = await main.locator('.page-head button, .task-terminal button').allTextContents();
      if (!/edge|tasks|configs\/|networks\//.test(page.url())) expect(buttons, page.url()).toEqual([]);
      for (const button of buttons) offered.add(button);
    }
    await check('Capacity');
    // Each is a section, and then in turn a text to wait for and the link to follow.
    for (const [section, ...steps] of [
      ['Map', 'edge_proxy.1'],
      ['Nodes', 'CPU used', 'core-1', 'Platform'],
      ['Events', 'Created'],
      ['Stacks', 'Last release', 'edge', 'edge_proxy', 'Releases', 'New images', 'Release 1', 'edge_proxy'],
      ['Services', 'traefik', 'edge_proxy', 'Mean', 'Logs', 'GET', 'Tasks', 'Since', 'edge_proxy.1', 'Addresses'],
      ['Networks', 'Subnet', 'edge_default', 'Gateway'],
      ['Volumes', 'No volumes'],
      ['Secrets', 'No secrets'],
      ['Configs', 'Used by', 'edge_traefik.yml', 'entryPoints'],
    ]) {
      await openSection(page, section);
      for (const [at, step] of steps.entries()) await (at % 2 === 0 ? check(step) : follow(page, step));
      if (section !== 'Services' || Role === 'viewer') continue;
      await follow(page, 'Terminal');
      await check('Command');
    }
    expect([...offered].sort()).toEqual(actions);
    expect(await page.getByRole('link', { name: /Tokens|Audit/ }).count()).toBe(0);
    if (Role === 'viewer') return;
    for (const [path, text] of [
      ['networks/lent', 'Gateway'],
      ['stacks/shop', 'Releases'],
    ]) {
      await page.goto(`/ui/${path}`);
      await see(page, text);
      expect(await page.getByRole('button', { name: 'Remove' }).count(), path).toBe(0);
    }
  });

  test('a terminal keeps keys that come early, and in a hidden tab hangs up and stops calling', async () => {
    const [{ ID }] = await dashboard.demo.docker.running('shop_cache');
    const page = await dashboard.visit(`/ui/tasks/${ID}/terminal`);
    await page.route('**/exec', async (route) => {
      await page.getByText('Open', { exact: true }).waitFor();
      await page.keyboard.type('early\n');
      await route.continue();
    });
    await press(page, 'Connect');
    await see(page, 'early: not found');

    // Only the wait is shortened, since a tunnel whose own clock raced would take the node for lost.
    await page.evaluate(`{
      const later = setTimeout;
      setTimeout = (callback, ms, ...rest) => later(callback, ms === 240000 ? 100 : ms, ...rest);
    }`);
    await setVisibility(page, 'hidden');
    await see(page, 'Disconnected after 4 minutes in a hidden tab');
    // Its last calls say that it is leaving. An open one calls twice a second.
    const isCalling = () => page.waitForRequest('**', { timeout: 1500 }).then(Boolean, () => false);
    await expect.poll(isCalling).toBe(false);
  });

  test('a token is made, copied and revoked, and the trail has both', async () => {
    const page = await dashboard.visit('/ui/tokens');
    await page.context().grantPermissions(['clipboard-read', 'clipboard-write']);
    await press(page, 'Create token');
    const dialog = page.getByRole('dialog');
    await dialog.getByLabel('Name').fill('pipeline');
    await dialog.getByLabel('Role').selectOption('deployer');
    await dialog.getByLabel(/^Stacks/).fill('shop, edge');
    await review(page, 'token-form');
    await press(dialog, 'Create token');
    await press(dialog, 'Copy');
    await dialog.getByText('Copied.').waitFor();
    const token = await page.evaluate<string>('navigator.clipboard.readText()');
    const whoami = () =>
      fetch(new URL('/starling/whoami', page.url()), { headers: { Authorization: `Bearer ${token}` } });
    expect(await (await whoami()).json()).toMatchObject({
      Role: 'deployer',
      Stacks: ['shop', 'edge'],
      ExpiresAt: expect.any(String),
    });
    await review(page, 'token-made');
    await press(dialog, 'Close');
    const row = page.getByRole('row', { name: 'pipeline' });
    await row.waitFor();
    expect(await page.content()).not.toContain(token);
    await review(page, 'tokens');
    await press(row, 'Revoke');
    await press(page.getByRole('dialog', { name: 'Revoke token pipeline?' }), 'Revoke');
    await row.waitFor({ state: 'detached' });
    expect((await whoami()).status).toBe(401);

    await link(page, 'ops').click();
    for (const action of ['create', 'remove'])
      await page.getByRole('row', { name: new RegExp(`token.${action}.*pipeline`) }).waitFor();
    await review(page, 'audit');
    await page.getByLabel('Stack').fill('none');
    await press(page, 'Filter');
    await page.getByText('No records match.').waitFor();
    expect(new URL(page.url()).search).toBe('?token=ops&stack=none');

    // Both ends are included.
    const dayIn = (days: number) => new Date(Date.now() + days * 86_400_000).toLocaleDateString('sv');
    await page.getByLabel('Stack').fill('');
    for (const [from, to, text] of [
      [-1, 0, 'token.remove'],
      [-2, -2, 'No records'],
      [0, 1, 'token.remove'],
      [2, 3, 'No records'],
    ] as const) {
      await page.getByLabel('From').fill(dayIn(from));
      await page.getByLabel('To', { exact: true }).fill(dayIn(to));
      await press(page, 'Filter');
      await see(page, text);
    }
  });

  test('logs stop in a hidden tab, then catch up and keep only the latest lines', async () => {
    const { docker, cluster } = dashboard.demo;
    await docker.create('chatty');
    const running = () =>
      cluster.nodes.flatMap(({ engine }) => engine.running()).find(({ name }) => name.startsWith('chatty'));
    await expect.poll(running).toBeDefined();
    running()?.log.write('first\n');
    const page = await dashboard.visit('/ui/services/chatty/logs');
    await page.clock.install();
    await page.reload();
    await page.getByText('first', { exact: true }).waitFor();
    await setVisibility(page, 'hidden');
    for (let at = 1; at <= 5100; at++) running()?.log.write(`line ${at}\n`);
    expect(await callsWithin(page, 60_000)).toBe(0);
    await setVisibility(page, 'visible');
    await page.getByText('5,000 lines · 101 older ones dropped').waitFor();
    expect(await page.locator('.log-text').allTextContents()).toEqual(
      Array.from({ length: 5000 }, (_, at) => `line ${at + 101}`),
    );
  });

  test('the trail is paged', async () => {
    for (let at = 0; at < 51; at++) {
      await dashboard.demo.docker.ok('POST', '/configs/create', {
        Name: `paged-${at}`,
        Data: 'eA==',
        Labels: { 'com.docker.stack.namespace': 'paged' },
      });
    }
    const page = await dashboard.visit('/ui/audit?stack=paged');
    await link(page, 'Older').click();
    await expect.poll(() => page.locator('tbody tr').count()).toBe(1);
  });
});
