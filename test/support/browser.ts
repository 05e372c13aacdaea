import { existsSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { AxeBuilder } from '@axe-core/playwright';
import { type Browser, chromium, type Page } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import type { Assets } from '../../functions/dashboard/assets.ts';
import { isLoopback } from '../../platform/hosts.ts';
import { dashboardFiles } from '../../scripts/build-ui.mjs';
import { type Demo, startDemo } from './demo/demo.ts';
import type { Host } from './lab/host.ts';

const CHROMIUM = '/usr/bin/chromium';
const SCREENSHOTS = join(import.meta.dirname, '../../dist/screenshots');
const SIZES = { desktop: { width: 1280, height: 800 }, phone: { width: 390, height: 844 } };

/** On top of Playwright's own, which turn off updates, sync, metrics and background networking. */
const FLAGS = ['--no-proxy-server', '--no-pings', '--disable-domain-reliability', '--disable-gpu'];

/** For `describe.skipIf`. */
export const lacksBrowser = !existsSync(CHROMIUM);
if (lacksBrowser) console.warn(`The dashboard's tests are skipped: there is no ${CHROMIUM}.`);

export interface PageOptions {
  /** Console errors that the test brings about, such as `/status of 409/`. */
  expectedErrors?: RegExp[];
}

/** For a page whose session ends, if only while a call is on its way. */
export const REFUSED: PageOptions = { expectedErrors: [/status of 401/] };

export interface Browsing {
  /** Opens the address in a fresh profile. The test fails on a console error, a breach of policy or another host. */
  open(url: string, options?: PageOptions): Promise<Page>;
  /** The same for a sign-in link. Resolves once the page is signed in and at `path`. */
  signIn(link: string, path?: string, options?: PageOptions): Promise<Page>;
}

const pathOf = (url: string): string => url.replace(/\?.*/, '');

async function launch(host: Host | undefined): Promise<Browser> {
  const reached = ['127.0.0.1', 'localhost', ...(host ? [host.address] : [])].map((name) => `EXCLUDE ${name}`);
  const args = [...FLAGS, `--host-resolver-rules=MAP * ~NOTFOUND, ${reached.join(', ')}`];
  if (!host) return chromium.launch({ executablePath: CHROMIUM, args });
  const executablePath = join(host.dir, 'chromium');
  const script = `#!/bin/sh\nexec nsenter --net=/run/netns/${host.namespace} ${CHROMIUM} "$@"\n`;
  await writeFile(executablePath, script, { mode: 0o755 });
  return chromium.launch({ executablePath, args });
}

/** One Chromium for the enclosing `describe`. It reaches only loopback, or the host of a lab on which it runs. */
export function useBrowser(hostOf?: () => Host): Browsing {
  let launching: Promise<Browser> | undefined;
  afterAll(async () => (await launching)?.close());

  async function open(url: string, { expectedErrors = [] }: PageOptions = {}): Promise<Page> {
    const { origin, hostname } = new URL(url);
    const host = hostOf?.();
    if (!isLoopback(hostname) && hostname !== host?.address) throw new Error(`${origin} is not the test's own`);
    launching ??= launch(host);
    const browser = await launching;
    // A cluster's own authority issues its certificate.
    const context = await browser.newContext({ baseURL: origin, ignoreHTTPSErrors: true, viewport: SIZES.desktop });
    context.setDefaultTimeout(20_000);
    const faults: string[] = [];
    const served = new Set<string>();
    context.on('response', (response) => response.ok() && served.add(pathOf(response.url())));
    // Chromium reports a breach of the Content-Security-Policy as a console error.
    context.on('console', (message) => {
      const { url } = message.location();
      // A page cannot know that something has just gone until it has asked for it once more.
      const hasGone = message.text().includes('status of 404') && served.has(pathOf(url));
      if (message.type() === 'error' && !hasGone) faults.push(`${message.text()} (${url})`);
    });
    context.on('weberror', (error) => faults.push(error.error().stack || error.error().message));
    context.on('request', (request) => {
      if (new URL(request.url()).origin !== origin) faults.push(`a request to ${request.url()}`);
    });
    onTestFinished(async () => {
      const unexpected = faults.filter((fault) => !expectedErrors.some((pattern) => pattern.test(fault)));
      await context.close();
      expect(unexpected).toEqual([]);
    });
    const page = await context.newPage();
    await page.goto(url);
    return page;
  }

  async function signIn(link: string, path = '/ui/', options?: PageOptions): Promise<Page> {
    const page = await open(link.replace('/ui/#', `${path}#`), options);
    await page.locator('.identity').waitFor({ state: 'attached' });
    return page;
  }

  return { open, signIn };
}

/** The dashboard as its source is now. */
async function freshAssets(modules: string[]): Promise<Assets> {
  const files = await dashboardFiles(modules);
  return async (path) => (files.has(path) ? Buffer.from(files.get(path)) : undefined);
}

export interface Dashboard extends Browsing {
  /** Only within a test. */
  readonly demo: Demo;
  /** A page of the demo, signed in with the token of that name or value, by default the admin `ops`. */
  visit(path?: string, options?: PageOptions & { token?: string }): Promise<Page>;
}

/** One demo and one Chromium for the enclosing `describe`. `modules` are added to the dashboard's own. */
export function useDashboard({ rollouts = false, modules = [] as string[] } = {}): Dashboard {
  let demo: Demo;
  beforeAll(async () => {
    demo = await startDemo({ assets: await freshAssets(modules), rollouts });
  });
  afterAll(() => demo?.stop());
  const browsing = useBrowser();
  return {
    ...browsing,
    get demo() {
      return demo;
    },
    visit: async (path, { token = 'ops', ...options } = {}) =>
      browsing.signIn(await demo.signInLink(demo.tokens[token] ?? token), path, options),
  };
}

/** Fails on anything that axe finds, in light or in dark. */
export async function expectAccessible(page: Page): Promise<void> {
  for (const colorScheme of ['dark', 'light'] as const) {
    await page.emulateMedia({ colorScheme, reducedMotion: 'reduce' });
    const { violations } = await new AxeBuilder({ page }).setLegacyMode().analyze();
    const found = violations.flatMap(({ id, nodes }) =>
      nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`),
    );
    expect(found, colorScheme).toEqual([]);
  }
}

/** Writes dist/screenshots/NAME-{desktop,phone}-{light,dark}.png, and fails if the page scrolls sideways. */
export async function screenshots(page: Page, name: string): Promise<void> {
  for (const size of ['phone', 'desktop'] as const) {
    await page.setViewportSize(SIZES[size]);
    for (const colorScheme of ['dark', 'light'] as const) {
      await page.emulateMedia({ colorScheme });
      const path = join(SCREENSHOTS, `${name}-${size}-${colorScheme}.png`);
      await page.screenshot({ path, fullPage: true, animations: 'disabled' });
    }
    const width = await page.evaluate('document.documentElement.scrollWidth');
    expect(width, `the width of ${name} on a ${size}`).toBeLessThanOrEqual(SIZES[size].width);
  }
}

/** Headless Chromium hides no tab. */
export const setVisibility = (page: Page, value: string) =>
  page.evaluate((value) => {
    Object.defineProperty(document, 'visibilityState', { value, configurable: true });
    document.dispatchEvent(new Event('visibilitychange', { bubbles: true }));
  }, value);

/** How many calls the page begins while that much of its own clock passes. */
export async function callsWithin(page: Page, ms: number): Promise<number> {
  await page.evaluate(() => {
    const original = fetch;
    globalThis.calls = 0;
    globalThis.fetch = (...parts) => {
      globalThis.calls++;
      return original(...parts);
    };
  });
  await page.clock.runFor(ms);
  return page.evaluate('calls');
}

export async function review(page: Page, name: string): Promise<void> {
  await expectAccessible(page);
  await screenshots(page, name);
}

export const see = (page: Page, text: string | RegExp) => page.locator('main').getByText(text).first().waitFor();

export const follow = (page: Page, name: string) =>
  page.locator('main').getByRole('link', { name, exact: true }).first().click();

export const openSection = (page: Page, name: string) =>
  page.getByRole('navigation', { name: 'Sections' }).getByRole('link', { name }).click();

/** Opens an action's dialog and submits it. Gives the dialog as it is afterwards. */
export async function act(page: Page, name: string, fill: () => Promise<unknown> = async () => {}) {
  await page.getByRole('button', { name }).click();
  await fill();
  await page.getByRole('dialog').getByRole('button', { name }).click();
  return page.getByRole('dialog');
}
