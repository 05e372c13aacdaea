import { once } from 'node:events';
import { createServer } from 'node:http';
import type { Page } from 'playwright-core';
import { describe, expect, onTestFinished, test } from 'vitest';
import { DASHBOARD_HEADER } from '../../core/protocol/dashboard.ts';
import {
  callsWithin,
  expectAccessible,
  lacksBrowser,
  REFUSED,
  screenshots,
  setVisibility,
  useDashboard,
} from '../support/browser.ts';

const POLLING = '/ui/sample/polling';
const NOWHERE = '/ui/no/such/page';

const heading = (page: Page, name: string) => page.getByRole('heading', { name, level: 1 });

describe.skipIf(lacksBrowser)('the shell', () => {
  const dashboard = useDashboard({ modules: ['test/ui/sample-views/pages.ts'] });
  const newToken = async (Name: string, fields = {}) =>
    (await dashboard.demo.docker.ok('POST', '/starling/tokens', { Name, Role: 'viewer', ...fields })).Token;

  test('an unknown address says so, within the frame of a demo', async () => {
    const page = await dashboard.visit(NOWHERE);
    await heading(page, 'No such page').waitFor();
    expect(await page.locator('.demo-mark').textContent()).toContain('Demo.');
    await expectAccessible(page);
    await screenshots(page, 'shell');
  });

  test('a link works once and leaves the address, and its session outlasts a reload', async () => {
    const link = await dashboard.demo.signInLink();
    const first = await dashboard.signIn(link, NOWHERE);
    expect(first.url()).toBe(dashboard.demo.url + NOWHERE);
    await first.reload();
    await heading(first, 'No such page').waitFor();
    expect(await first.evaluate('document.cookie')).toBe('');

    const second = await dashboard.open(link, REFUSED);
    expect(await second.getByRole('alert').textContent()).toContain('has been used');
    expect(await second.locator('.demo-mark').count()).toBe(1);
    await expectAccessible(second);
    await screenshots(second, 'signed-out');
  });

  test('a dead link does not pass off an older session as its own', async () => {
    const page = await dashboard.visit(NOWHERE, REFUSED);
    await page.goto(`${NOWHERE}#sign-in=spent`);
    await page.getByRole('alert').filter({ hasText: 'still signed in as ops' }).waitFor();
  });

  test('signing in or out in one tab does so in the others', async () => {
    const one = await dashboard.open(dashboard.demo.url + NOWHERE, REFUSED);
    const other = await one.context().newPage();
    await other.goto(NOWHERE);
    await heading(other, 'Sign in').waitFor();
    await one.goto((await dashboard.demo.signInLink()).replace('/ui/', NOWHERE));
    await other.getByRole('button', { name: 'Sign out' }).click();
    await heading(one, 'Sign in').waitFor();
  });

  test.each([
    ['revoked', () => dashboard.demo.docker.ok('DELETE', '/starling/tokens/revoked')],
    ['expired', () => dashboard.demo.cluster.clock.skip(61_000)],
  ])('a page whose token is %s says so, and stops calling', async (name, end) => {
    const page = await dashboard.visit(NOWHERE, { token: await newToken(name, { ExpiresInSeconds: 60 }), ...REFUSED });
    await page.clock.install();
    await page.reload();
    await heading(page, 'No such page').waitFor();
    await end();
    await page.clock.runFor(61_000);
    expect(await page.getByRole('alert').textContent()).toContain('This session has ended');
    expect(await callsWithin(page, 600_000)).toBe(0);
  });

  test('a page on another port of the host is sent the cookie, and can do nothing with it', async () => {
    const { url } = dashboard.demo;
    let Cookie = '';
    const neighbour = createServer((request, response) => {
      Cookie ||= request.headers.cookie ?? '';
      response.writeHead(200, { 'content-type': 'text/html' }).end('<link rel="icon" href="/">');
    });
    onTestFinished(() => neighbour.close().closeAllConnections());
    await once(neighbour.listen(0, '127.0.0.1'), 'listening');
    const elsewhere = `http://127.0.0.1:${neighbour.address().port}/`;
    const page = await dashboard.visit(NOWHERE, { expectedErrors: [new RegExp(elsewhere), /401|ERR_FAILED/] });
    await page.goto(elsewhere);

    const removal = await page.evaluate(async (url) => {
      const init = { method: 'POST', credentials: 'include' } as const;
      await fetch(`${url}/starling/tokens`, { ...init, mode: 'no-cors', body: '{"Name":"planted","Role":"admin"}' });
      const headers = { 'Starling-Dashboard': '1' };
      return fetch(`${url}/services/shop_web`, { ...init, method: 'DELETE', headers }).then(String, () => 'blocked');
    }, url);
    expect(removal).toBe('blocked');
    expect(JSON.stringify(await dashboard.demo.docker.get('/starling/tokens'))).not.toContain('planted');
    expect(Cookie).toMatch(/^starling-/);
    expect((await fetch(`${url}/info`, { headers: { Cookie, [DASHBOARD_HEADER]: '1' } })).status).toBe(401);
  });

  test('a hidden tab makes no calls, and catches up when it is shown', async () => {
    const page = await dashboard.visit(POLLING);
    await page.clock.install();
    await page.reload();
    await page.getByText('5 nodes').waitFor();
    await setVisibility(page, 'hidden');
    expect(await callsWithin(page, 600_000)).toBe(0);
    await Promise.all([page.waitForResponse(/whoami/), setVisibility(page, 'visible')]);
    expect(await page.evaluate('calls')).toBeGreaterThan(0);
  });

  test('in an outage the data stays, under a banner with its age that goes by itself', async () => {
    const { cluster } = dashboard.demo;
    const page = await dashboard.visit(POLLING, { expectedErrors: [/net::ERR_/] });
    await page.clock.install();
    await page.reload();
    await page.getByText('5 nodes').waitFor();
    cluster.isReachable = false;
    onTestFinished(() => void Object.assign(cluster, { isReachable: true }));
    await page.clock.fastForward(180_000);
    const banner = page.getByRole('status').filter({ hasText: 'out of reach' });
    await expect.poll(() => banner.textContent()).toMatch(/was read 3 ?m\w* ago/);
    expect(await page.getByText('5 nodes').count()).toBe(1);
    await expectAccessible(page);
    await screenshots(page, 'outage');
    cluster.isReachable = true;
    await page.clock.fastForward(5000);
    await banner.waitFor({ state: 'detached' });
  });

  test('a view that an upgrade has taken away offers a reload, and then comes with its styles', async () => {
    const page = await dashboard.visit(POLLING, { expectedErrors: [/status of 404|dynamically imported module/] });
    await page.route('**/late-*.js', (route) => route.fulfill({ status: 404 }), { times: 1 });
    await page.getByRole('link', { name: 'Late' }).click();
    await heading(page, 'This view did not load').waitFor();
    await screenshots(page, 'broken');
    await page.goBack();
    await page.getByText('5 nodes').waitFor();
    const rules = await page.evaluate('[...document.styleSheets[0].cssRules].map((rule) => rule.selectorText)');
    expect(rules).not.toContain('.late');
    await page.goForward();
    await page.getByRole('button', { name: 'Reload' }).click();
    expect(await page.getByText('Loaded late').evaluate((text) => getComputedStyle(text).order)).toBe('7');
  });

  test('the keyboard can skip the navigation, and after a link carries on in the new view', async () => {
    const page = await dashboard.visit(NOWHERE);
    const focused = () => page.evaluate('document.activeElement.id');
    await page.keyboard.press('Tab');
    await page.keyboard.press('Enter');
    await expect.poll(focused).toBe('content');
    await page.getByRole('link', { name: 'Networks' }).press('Enter');
    await page.waitForURL('/ui/networks');
    await expect.poll(focused).toBe('content');
  });
});
