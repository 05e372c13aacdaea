import { z } from 'zod';
import { dial, type Engine, tolerate } from '../engine/engine.ts';
import { followEvents } from '../engine/events.ts';
import { Reconciler } from '../runtime/reconciler.ts';
import type { Scope } from '../runtime/scope.ts';
import type { PluginAddress } from './client/grpc-plugin.ts';
import type { Plugin, WatchPlugins } from './client/plugin.ts';
import { enabledCsiPlugins, managedAddress } from './plugin-sockets.ts';
import { driverName } from './plugins.ts';

const EngineInfo = z.object({ DockerRootDir: z.string() });

/** The plugins that were given, and the engine's managed ones as they are enabled and disabled. A given name wins. */
export function findPlugins(basics: Omit<Scope, 'signal'>, engine: Engine, given: PluginAddress[]): WatchPlugins {
  return (found, signal) => {
    const scope = { ...basics, signal };
    let managed: PluginAddress[] = [];
    let known = new Map<string, Plugin>();

    // Apart from the listing, so that an engine that is down does not hide the plugins that were given.
    const announcing = new Reconciler(scope, 'load the CSI client', async () => {
      const addresses = new Map([...managed, ...given].map((address) => [driverName(address.name), address]));
      const current = new Map<string, Plugin>();
      for (const address of addresses.values()) {
        const key = JSON.stringify(address);
        current.set(key, known.get(key) ?? (await open(address)));
      }
      known = current;
      found([...current.values()]);
    });
    const listing = new Reconciler(scope, "list the engine's plugins", async () => {
      managed = await listManaged(engine, signal);
      if (managed.length > 0 || known.size > 0) void announcing.run();
    });

    if (given.length > 0) void announcing.run();
    void followEvents(scope, engine, { type: ['plugin'] }, () => void listing.run());
  };
}

/** Loaded here, so that a node with no plugin never pays for it. */
async function open(address: PluginAddress): Promise<Plugin> {
  const { GrpcPlugin } = await import('./client/grpc-plugin.ts');
  return new GrpcPlugin(address);
}

async function listManaged(engine: Engine, signal: AbortSignal): Promise<PluginAddress[]> {
  const get = (path: string): Promise<unknown> =>
    engine.call((docker, abortSignal) => dial(docker, { method: 'GET', path, abortSignal }), { signal });
  const plugins = enabledCsiPlugins(await get('/plugins').catch(tolerate()));
  if (plugins.length === 0) return [];
  const { DockerRootDir } = EngineInfo.parse(await get('/info'));
  return plugins.map((plugin) => managedAddress(plugin, DockerRootDir));
}
