// What the dashboard loads and asks in Chromium, and what its routes take in a very large cluster.
import { gzipSync } from 'node:zlib';
import type { Page } from 'playwright-core';
import { expect, test, vi } from 'vitest';
import {
  CODE_PARAMETER,
  DASHBOARD_HEADER,
  LINKS_PATH,
  SESSION_PATH,
  type SessionOpened,
} from '../../core/protocol/dashboard.ts';
import { sum } from '../../core/util/collections.ts';
import { priceOfLogPoll, priceOfReading } from '../support/aws/bill.ts';
import { median, printTable, spread } from '../support/bench/figures.ts';
import { countFlags } from '../support/bench/flags.ts';
import { useDashboard } from '../support/browser.ts';
import { type SimCluster, simulate } from '../support/sim/cluster.ts';
import { largeCluster } from '../support/sim/large-cluster.ts';

const { rounds, ...size } = countFlags({ nodes: 1000, services: 2000, replicas: 15, rounds: 5 });
const SMALL = { nodes: 3, services: 10, replicas: 3 };
const FIRST_VIEW_BYTES = 120_000;
const VIEWS = { Overview: '/ui/', Map: '/ui/map', Nodes: '/ui/nodes', Services: '/ui/services' };
const SERVICE = 'services/stack0_well2';
const SUMMARIES = [
  ...['overview', 'map', 'map?search=well10', 'nodes', 'nodes/n2', 'nodes/n2/tasks'],
  ...[
    'stacks',
    'services',
    SERVICE,
    `${SERVICE}/tasks`,
    `${SERVICE}/usage`,
    'events',
    'networks',
    'volumes',
    'secrets',
    'configs',
  ],
];

const dashboard = useDashboard();

/** Every reply that the overview needs, from an empty cache. */
async function firstViewBytes(): Promise<number> {
  const page = await dashboard.visit();
  const bodies: Promise<Buffer>[] = [];
  await page.waitForLoadState('networkidle');
  await page.route('**', (route) => route.continue());
  page.on('response', (response) => bodies.push(response.body()));
  await page.reload({ waitUntil: 'networkidle' });
  await page.locator('.verdict').waitFor();
  const bytes = sum(await Promise.all(bodies), (body) => gzipSync(body).length);
  await page.close();
  return bytes;
}

/** The page's clock is hurried, a second at a time. */
async function callsInAMinute(page: Page): Promise<string[]> {
  await page.clock.install();
  await page.reload({ waitUntil: 'networkidle' });
  // On a busy machine the network falls idle before the view's code has been asked for.
  await page.locator('main :is(table, .tiles)').first().waitFor();
  await page.clock.pauseAt((await page.evaluate<number>('Date.now()')) + 500);
  const calls: string[] = [];
  const replies: Promise<unknown>[] = [];
  page.on('request', (request) => {
    calls.push(
      request
        .url()
        .slice(dashboard.demo.url.length)
        .replace(/cursor=\d+/, 'cursor=RECENT'),
    );
    replies.push(request.response().then((response) => response?.finished()));
  });
  for (let second = 0; second < 60; second++) {
    await page.clock.runFor(1000);
    await Promise.all(replies);
  }
  await page.close();
  return calls;
}

/** Calls carry a session, as a browser's do, since checking it takes reads too. */
async function signedIn(cluster: SimCluster) {
  const { Token } = await cluster.docker.ok('POST', '/starling/tokens', { Name: 'ops', Role: 'admin' });
  const { Path } = (await cluster.clientWith(Token).ok('POST', LINKS_PATH)) as { Path: string };
  const code = new URLSearchParams(Path.split('#')[1]).get(CODE_PARAMETER);
  const opened = await cluster.clientWith(code).call('POST', SESSION_PATH, undefined, { [DASHBOARD_HEADER]: '' });
  const headers = {
    Cookie: opened.headers.get('Set-Cookie').split(';')[0],
    [DASHBOARD_HEADER]: (opened.body as SessionOpened).Key,
  };
  return { cluster, read: (path: string) => cluster.fetch(path, { headers }) };
}
type Tab = Awaited<ReturnType<typeof signedIn>>;

const cpuMs = (): number => sum(Object.values(process.cpuUsage()), (micros) => micros / 1000);

/** In a warm process, but one whose copy of the ledgers has grown too old to use. */
async function measure({ cluster: { ports, context }, read }: Tab, path: string, times: number) {
  const { state, auxiliary } = ports;
  const units = () => state.usage.readUnits + auxiliary.usage.readUnits;
  const samples = [];
  for (let round = 0; round <= times; round++) {
    context.fleet.distrustLedgers();
    const [startedAt, before] = [cpuMs(), units()];
    const response = await read(path);
    const { byteLength: bytes } = await response.arrayBuffer();
    expect(response.status, path).toBe(200);
    samples.push({ ms: cpuMs() - startedAt, reads: units() - before, bytes });
  }
  return { ...samples.at(-1), times: samples.slice(1).map(({ ms }) => ms) };
}

async function hourlyCost(tab: Tab, calls: string[]): Promise<string> {
  const hour = { calls: 60 * calls.length, ms: 0, reads: 0 };
  for (const path of new Set(calls)) {
    const { times, reads } = await measure(tab, path.replace('RECENT', `${tab.cluster.clock.now() - 10_000}`), 3);
    const count = 60 * calls.filter((each) => each === path).length;
    hour.ms += count * median(times);
    hour.reads += count * reads;
  }
  return `$${priceOfReading(hour).toFixed(4)} (${hour.reads.toLocaleString('en-US')} read units)`;
}

test('the dashboard', { timeout: 20 * 60_000 }, async () => {
  const bytes = await firstViewBytes();
  console.log(`The first view loads ${(bytes / 1000).toFixed(1)} KB, gzipped.`);
  expect.soft(bytes).toBeLessThan(FIRST_VIEW_BYTES);
  const polls = new Map<string, string[]>();
  for (const [view, path] of Object.entries(VIEWS)) polls.set(view, await callsInAMinute(await dashboard.visit(path)));

  const [small, large] = [await signedIn(await largeCluster(SMALL)), await signedIn(await largeCluster(size))];
  const whole = { Nodes: { Ready: size.nodes }, Services: { Total: size.services } };
  expect(await large.cluster.docker.get('/starling/summaries/overview')).toMatchObject(whole);
  const routes: (string | number)[][] = [['/starling/summaries/', 'CPU, ms', 'Reply, KB', 'Read units']];
  for (const route of SUMMARIES) {
    const { times, bytes, reads } = await measure(large, `/starling/summaries/${route}`, rounds);
    routes.push([`\`${route}\``, spread(times, 0), (bytes / 1000).toFixed(1), reads]);
  }
  printTable(routes);

  const costs: (string | number)[][] = [['An hour of', 'Calls', `${SMALL.nodes} nodes`, `${size.nodes} nodes`]];
  for (const [view, calls] of polls) {
    costs.push([view, 60 * calls.length, await hourlyCost(small, calls), await hourlyCost(large, calls)]);
  }
  printTable(costs);
});

test('logs', async () => {
  const cluster = await simulate({ nodes: 3 });
  await cluster.docker.create('web', { replicas: 3 });
  await cluster.advance(1);
  const { Token } = await cluster.docker.ok('POST', '/starling/tokens', { Name: 'ops', Role: 'admin' });
  const poll = () => cluster.until(cluster.clientWith(Token).ok('POST', '/starling/services/web/log-poll', {}));
  await poll();
  const { state, auxiliary } = cluster.ports;
  const units = (kind: 'readUnits' | 'writeUnits') => state.usage[kind] + auxiliary.usage[kind];
  const [api, reads, writes] = [vi.spyOn(cluster, 'fetch'), units('readUnits'), units('writeUnits')];
  await poll();
  const used = {
    nodes: 3,
    nodeCalls: api.mock.calls.filter(([path]) => path.includes('/requests/')).length,
    reads: units('readUnits') - reads,
    writes: units('writeUnits') - writes,
  };
  console.log(`An hour of logs costs $${(1800 * priceOfLogPoll(used)).toFixed(4)}, in 1,800 polls of`, used);
});
