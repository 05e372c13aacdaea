import { describe, expect, test } from 'vitest';
import { STACK_LABEL } from '../../core/protocol/stacks.ts';
import {
  act,
  expectAccessible,
  follow,
  lacksBrowser,
  review,
  screenshots,
  see,
  useDashboard,
} from '../support/browser.ts';
import { shop } from '../support/demo/stacks.ts';

const DIGEST = `sha256:${'ab'.repeat(32)}`;

describe.skipIf(lacksBrowser)('stacks, services and tasks', () => {
  const dashboard = useDashboard();
  const specOf = async (name: string) => (await dashboard.demo.docker.get(`/services/${name}`)).Spec;

  test('a viewer follows a failing service to the task that failed, and is offered no action', async () => {
    const page = await dashboard.visit('/ui/services', { token: 'wallboard' });
    await see(page, 'exited with code 1');
    await review(page, 'services');
    await page.getByLabel('Only failing').check();
    await page.getByRole('link', { name: 'shop_web' }).waitFor({ state: 'detached' });
    await follow(page, 'backoffice_mailer');
    await see(page, 'Fix:');
    expect(await page.locator('main').getByRole('button').count()).toBe(0);
    await follow(page, 'Tasks');
    await see(page, 'exited with code 1');
    await review(page, 'service-tasks');
    await page.getByRole('row', { name: 'exited with code 1' }).first().getByRole('link').first().click();
    await see(page, 'Exit code');
    await review(page, 'task');
    expect(await page.locator('.tabs a').allTextContents()).toEqual(['Overview', 'Logs']);
    await follow(page, 'Logs');
    await see(page, 'SMTP_HOST is not set');
  });

  test("a service's page has its charts, and passes on the warning about scaling it by hand", async () => {
    const page = await dashboard.visit('/ui/services/shop_api');
    await see(page, 'Autoscaled between 3 and 8');
    await page
      .getByRole('img', { name: /^Memory .* from \d/ })
      .locator('canvas')
      .waitFor();
    await see(page, '768 MiB');
    await (await act(page, 'Scale', () => page.getByLabel('Replicas').fill('20'))).getByText('is autoscaled').waitFor();
    await page.keyboard.press('Escape');
    await review(page, 'service');
    await follow(page, 'Spec');
    await see(page, 'DB_HOST=db');
    await expectAccessible(page);
  });

  test("someone else's change is shown and kept", async () => {
    const page = await dashboard.visit('/ui/services/backoffice_reports', { expectedErrors: [/\/update\?version=/] });
    const dialog = await act(page, 'Scale', async () => {
      await dashboard.demo.docker.setImage('backoffice_reports', 'example/reports:6');
      // Even once the page behind the dialog has caught up.
      await see(page, 'example/reports:6');
      await page.getByLabel('Replicas').fill('4');
    });
    await dialog.getByText('Someone else changed').waitFor();
    expect(await dialog.locator('ins').allTextContents()).toEqual(['example/reports:6']);
    await review(page, 'service-overtaken');
    expect((await specOf('backoffice_reports')).Mode).toEqual({ Replicated: { Replicas: 2 } });

    await dialog.getByRole('button', { name: 'Close' }).click();
    await act(page, 'Scale', async () => {
      // A new version of the same spec is no obstacle.
      await dashboard.demo.docker.update('backoffice_reports', () => {});
      await page.getByLabel('Replicas').fill('4');
    });
    await expect
      .poll(() => specOf('backoffice_reports'))
      .toMatchObject({
        Mode: { Replicated: { Replicas: 4 } },
        TaskTemplate: { ContainerSpec: { Image: 'example/reports:6' } },
      });
  });

  test("a stack's deployer changes an image, rolls back, edits labels, restarts and runs a job", async () => {
    const options = { token: 'shop-team', expectedErrors: [/\/distribution\?/, /\/update\?version=/] };
    const page = await dashboard.visit('/ui/services/shop_web', options);
    const image = async () => (await specOf('shop_web')).TaskTemplate.ContainerSpec.Image;
    const changeTo = (name: string) => act(page, 'Change image', () => page.getByRole('textbox').fill(name));
    await (await changeTo('Not An Image')).getByText('is not an image').waitFor();
    await page.keyboard.press('Escape');
    await (await changeTo('example/storefront:2.4.1')).getByText('is not pinned to a digest').waitFor();
    await page.keyboard.press('Escape');
    await see(page, 'example/storefront:2.4.1');

    // The demo reaches no registry.
    await page.route(/\/distribution\?/, (route) => route.fulfill({ json: { Descriptor: { digest: DIGEST } } }));
    await changeTo('docker.io/example/storefront:2.5.0');
    await see(page, 'example/storefront:2.5.0@sha256:abab');
    expect(await image()).toBe(`example/storefront:2.5.0@${DIGEST}`);
    await see(page, 'Tasks replaced');
    await screenshots(page, 'service-rollout');
    await act(page, 'Roll back');
    await expect.poll(image).toBe('example/storefront:2.4.1');

    await page.goto('/ui/services/shop_cache');
    await act(page, 'Restart');
    await page.getByRole('button', { name: 'Roll back' }).waitFor();
    await act(page, 'Edit labels', async () => {
      await page.getByLabel('Key 3').fill('team');
      await page.getByLabel('Value 3').fill('<b>web</b>');
    });
    await expect
      .poll(() => specOf('shop_cache'))
      .toMatchObject({ Labels: { [STACK_LABEL]: 'shop', team: '<b>web</b>' }, TaskTemplate: { ForceUpdate: 1 } });

    const run = async () => (await dashboard.demo.docker.get('/services/shop_backup')).JobStatus.JobIteration.Index;
    const before = await run();
    await page.goto('/ui/services/shop_backup');
    await act(page, 'Run', () => page.getByRole('checkbox').check());
    await expect.poll(run).toBeGreaterThan(before);
    await see(page, /This run began|succeeded/);
    await review(page, 'service-job');
  });

  test('stacks have their releases, and can be removed', async () => {
    const { docker } = dashboard.demo;
    await docker.create('old_web', { Labels: { [STACK_LABEL]: 'old' } });
    await dashboard.demo.release('shop', shop('example/storefront:2.5.0'), { detach: true });
    // The page of a service that is being removed may ask for it once more.
    const page = await dashboard.visit('/ui/stacks', { expectedErrors: [/status of 404.*\/summaries\/services\//] });
    await see(page, 'None kept');
    await review(page, 'stacks');
    await follow(page, 'shop');
    await see(page, 'shop_db');
    await follow(page, 'Releases');
    await see(page, 'Release 1');
    await review(page, 'releases');
    await follow(page, 'Release 2');
    await page.locator('ins', { hasText: 'example/storefront:2.5.0' }).first().waitFor();
    await review(page, 'release');

    await page.goto('/ui/stacks/old/releases');
    await see(page, 'starling deploy -f FILE old');
    await page.goto('/ui/services/old_web');
    await see(page, 'Details');
    await act(page, 'Remove');
    await page.waitForURL('**/ui/services');
    expect((await docker.call('GET', '/services/old_web')).status).toBe(404);

    await page.goto('/ui/stacks/edge');
    await act(page, 'Remove');
    await page.waitForURL('**/ui/stacks');
    for (const kind of ['services', 'configs', 'networks']) {
      expect(await docker.get(`/${kind}`, { label: [`${STACK_LABEL}=edge`] }), kind).toEqual([]);
    }
  });
});
