import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { createServer, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { createSocketServer } from '../../agent/manager-socket/server.ts';
import { EVENT_POLL } from '../../core/protocol/events/poll.ts';
import { engine29 } from '../support/engine-29.ts';
import { describeInLab, eventually, Process } from '../support/lab/index.ts';
import { managerOf } from '../support/sim/manager.ts';
import { simulateOverlays } from '../support/sim/overlays.ts';
import { traefikReads } from '../support/traefik-reads.ts';

async function listen(server: Server, where: object) {
  await once(server.listen(where), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return server;
}

/** The real Traefik on the real socket, before a simulated cluster and an engine that refuses old clients. */
describeInLab("Traefik on the manager's socket", () => {
  test('keeps its routes through 429s, 5xx and resets, and makes the calls that the bill counts', async () => {
    const { cluster, docker, network } = await simulateOverlays({ nodes: 2 });
    await docker.updateNode('n1', { Role: 'manager' });
    await network('front');
    const Labels = { 'traefik.enable': 'true', 'traefik.http.services.web.loadbalancer.server.port': '80' };
    await docker.create('web', { replicas: 2, Labels, Networks: [{ Target: 'front' }] });
    await docker.create('unexposed', { Networks: [{ Target: 'front' }] });
    await cluster.advance(1);

    const dir = await mkdtemp('/tmp/starling-traefik-');
    onTestFinished(() => rm(dir, { recursive: true }));
    const { scope, api, paths } = managerOf(cluster, cluster.node('n1'));
    await listen(createServer(engine29('1.44')), { path: join(dir, 'engine') });
    await listen(createSocketServer(scope, join(dir, 'engine'), api), { path: join(dir, 'socket') });
    const spare = await listen(createServer(), { host: '127.0.0.1', port: 0 });
    const address = `127.0.0.1:${(spare.address() as AddressInfo).port}`;
    await once(spare.close(), 'close');
    const traefik = new Process(
      'traefik',
      [
        'traefik',
        `--entryPoints.traefik.address=${address}`,
        '--api.insecure',
        `--providers.swarm.endpoint=unix://${join(dir, 'socket')}`,
        '--providers.swarm.exposedByDefault=false',
        '--providers.swarm.refreshSeconds=200ms',
        '--providers.providersThrottleDuration=1ms',
        '--global.checkNewVersion=false',
        '--global.sendAnonymousUsage=false',
      ],
      { cwd: dir },
    );
    onTestFinished(() => traefik.stop('SIGKILL'));

    const servers = async () => {
      await cluster.advance(2);
      const { services } = await (await fetch(`http://${address}/api/rawdata`)).json();
      return services['web@swarm']?.loadBalancer.servers ?? [];
    };
    await eventually('it has both tasks', async () => expect(await servers()).toHaveLength(2));
    const routes = await servers();
    const plain = (path: string) => decodeURIComponent(path.replace(/^\/v[\d.]+/, ''));
    const isLook = (path: string) => path.startsWith(EVENT_POLL);
    const reads = paths.filter((path) => !isLook(path));
    expect(new Set(reads.map(plain))).toEqual(new Set((await traefikReads(docker)).map(plain)));

    await eventually('its refreshes cost only a look at the events', async () => {
      paths.length = 0;
      await eventually('it has refreshed twice', async () => {
        expect(await servers()).toEqual(routes);
        expect(paths.length).toBeGreaterThan(1);
      });
      expect(paths.filter((path) => !isLook(path))).toEqual([]);
    });

    const healthy = cluster.fetch.bind(cluster);
    const failing = vi.spyOn(cluster, 'fetch');
    const fail = (pattern: RegExp, answer: () => Promise<Response>) =>
      failing.mockImplementation((path, init) => (pattern.test(path) || isLook(path) ? answer() : healthy(path, init)));
    const status = (code: number) => async () => new Response('{}', { status: code });
    for (const [pattern, answer] of [
      [/^\/v[\d.]+\/tasks/, status(429)],
      [/^\/v/, status(502)],
      [/^\/v/, () => Promise.reject(new Error('reset'))],
    ] as const) {
      fail(pattern, answer);
      paths.length = 0;
      const seen = new Set<string>();
      // Each of the two services' tasks is asked for four times in a refresh.
      await eventually('it has refreshed twice', async () => {
        seen.add(JSON.stringify(await servers()));
        expect(paths.filter((path) => path.includes('/tasks')).length).toBeGreaterThan(16);
      });
      expect([...seen]).toEqual([JSON.stringify(routes)]);
    }

    fail(/^\/v[\d.]+\/tasks/, status(400));
    await eventually('a failure that does reach it drops them', async () => expect(await servers()).toEqual([]));
  });
}, ['traefik']);
