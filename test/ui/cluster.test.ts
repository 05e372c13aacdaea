import type { Page } from 'playwright-core';
import { beforeAll, describe, expect, test } from 'vitest';
import { lacksBrowser, review, see, useDashboard } from '../support/browser.ts';

const button = (page: Page, name: string) => page.getByRole('main').getByRole('button', { name, exact: true }).first();
const confirm = (page: Page) => page.locator('dialog [type=submit]').click();

describe.skipIf(lacksBrowser)("the dashboard's cluster", () => {
  const dashboard = useDashboard();
  const specOf = async (node: string) => (await dashboard.demo.docker.get(`/nodes/${node}`)).Spec;

  // It is down by the time of the last test.
  beforeAll(async () => {
    const node = await dashboard.demo.cluster.addNode({ Hostname: 'spare' });
    await dashboard.demo.docker.updateNode('spare', { Availability: 'pause' });
    node.isCutOff = true;
  });

  test('the overview gives causes and fixes, and the map links to tasks', async () => {
    const page = await dashboard.visit();
    const problem = page.locator('.problems', { hasText: 'backoffice_recommender' });
    await problem.getByText('the constraint node.labels.gpu==true is not met').waitFor();
    expect(await problem.textContent()).toContain('Fix: Label a node');
    await page.getByRole('table', { name: 'Events' }).waitFor();
    await review(page, 'overview');

    await page.getByRole('link', { name: 'Map' }).first().click();
    await page.getByRole('link', { name: 'shop_db.1, running' }).waitFor();
    await review(page, 'map');
    await page.getByRole('searchbox').fill('shop_db');
    await expect.poll(() => page.locator('.tiles a').count()).toBe(1);
    const [task] = await dashboard.demo.docker.get('/tasks', { service: ['shop_db'] });
    expect(await page.locator('.tiles a').getAttribute('href')).toBe(`/ui/tasks/${task.ID}`);
  });

  test('the join token is shown only when asked for, and a viewer is offered no action', async () => {
    const { Worker } = (await dashboard.demo.docker.get('/swarm')).JoinTokens;
    const page = await dashboard.visit('/ui/nodes');
    await page.getByRole('link', { name: 'worker-3' }).waitFor();
    await review(page, 'nodes');
    await button(page, 'Add a node').click();
    expect(await page.content()).not.toContain(Worker);
    await confirm(page);
    expect(await page.locator('dialog pre').textContent()).toBe(
      `sudo starling-agent/install.sh --server ${dashboard.demo.url} --join-token ${Worker}`,
    );

    const viewer = await dashboard.visit('/ui/nodes/core-1', { token: 'wallboard' });
    await viewer.getByText('zone=a').waitFor();
    expect(await viewer.getByRole('main').getByRole('button').count()).toBe(0);
  });

  test("labels are edited as text, and never over someone else's change", async () => {
    const page = await dashboard.visit('/ui/nodes/worker-1', { expectedErrors: [/status of [45].*\/update/] });
    await button(page, 'Edit labels').click();
    await dashboard.demo.docker.updateNode('worker-1', { Labels: { zone: 'z' } });
    await confirm(page);
    await page.locator('dialog').getByRole('alert').waitFor();
    await page.getByText('zone=z').waitFor();
    await page.keyboard.press('Escape');

    await button(page, 'Edit labels').click();
    await page.getByLabel('Key 2').fill('note');
    await page.getByLabel('Value 2').fill('<b>a=b</b>');
    await review(page, 'node-labels');
    await confirm(page);
    await page.getByText('note=<b>a=b</b>').waitFor();
    expect((await specOf('worker-1')).Labels).toEqual({ zone: 'z', note: '<b>a=b</b>' });
  });

  test('a drain warns of local data and shows what blocks it, and a rebalance brings tasks back', async () => {
    const { docker } = dashboard.demo;
    const ContainerSpec = { Mounts: [{ Type: 'volume', Source: 'notes', Target: '/data' }] };
    const Placement = { Constraints: ['node.hostname==worker-2'] };
    const UpdateConfig = { Order: 'start-first' as const };
    await docker.create('wiki', { image: 'redis:8', UpdateConfig, TaskTemplate: { ContainerSpec, Placement } });
    await expect.poll(() => docker.replicas('wiki')).toBe('1/1');
    const page = await dashboard.visit('/ui/nodes/worker-2');
    await button(page, 'Drain').click();
    await page.getByText('wiki.1 keeps data on worker-2, in notes.').waitFor();
    await confirm(page);
    expect((await specOf('worker-2')).Availability).toBe('active');
    await review(page, 'drain');
    await page.getByLabel('Leave that data behind').check();
    await confirm(page);
    await page.locator('.moves li', { hasText: 'wiki.1' }).getByText('blocked', { exact: true }).waitFor();
    await review(page, 'node');

    await docker.create('spread', { image: 'redis:8', replicas: 10 });
    await expect.poll(() => docker.replicas('spread')).toBe('10/10');
    await button(page, 'Activate').click();
    await confirm(page);
    await button(page, 'Drain').waitFor();
    await page.goto('/ui/nodes');
    await button(page, 'Rebalance').click();
    await page
      .locator('dialog li', { hasText: /spread\..*→ worker-2/ })
      .first()
      .waitFor();
    const moved = () => docker.get('/tasks', { service: ['spread'], node: ['worker-2'] });
    expect(await moved()).toEqual([]);
    await review(page, 'rebalance');
    await confirm(page);
    await expect.poll(moved).not.toEqual([]);
  });

  test('removing a node asks first, by name', async () => {
    const page = await dashboard.visit('/ui/nodes/worker-3', { expectedErrors: [/status of 404.*summaries\/nodes/] });
    await button(page, 'Remove').click();
    await page.getByRole('dialog', { name: 'Remove node worker-3?' }).getByRole('checkbox').check();
    await confirm(page);
    await page.getByRole('link', { name: 'core-1' }).waitFor();
    expect((await dashboard.demo.docker.call('GET', '/nodes/worker-3')).status).toBe(404);
  });

  test('a node that is down is on the overview, and is removed without force', async () => {
    const { docker } = dashboard.demo;
    await expect.poll(async () => (await docker.get('/nodes/spare')).Status.State, { timeout: 60_000 }).toBe('down');
    const page = await dashboard.visit('/ui/', { expectedErrors: [/status of 404.*summaries\/nodes/] });
    await page.getByRole('heading', { name: 'spare' }).getByRole('link').click();
    await page.locator('.page-head').getByText('down').waitFor();
    await see(page, /declared down .*: heartbeat failure/);
    await review(page, 'node-down');
    await button(page, 'Remove').click();
    await confirm(page);
    await page.waitForURL('/ui/nodes');
    expect((await docker.call('GET', '/nodes/spare')).status).toBe(404);
  });
});
