import type { CsiInfo } from '../../core/engine/node.ts';
import { CSI_TIMEOUT_MS } from '../../core/protocol/volumes.ts';
import { sleep } from '../../core/util/clock.ts';
import { sameJson } from '../../core/util/collections.ts';
import { messageOf } from '../../core/util/log.ts';
import type { Scope } from '../runtime/scope.ts';
import { withTimeout } from '../runtime/waiting.ts';
import { fitToShow, type Plugin, type Profile, type WatchPlugins } from './client/plugin.ts';

const PROBE_HEALTHY_MS = 3_000;
const PROBE_FAILING_MS = 1_000;

interface Standing {
  plugin: Plugin;
  /** What it last said. */
  profile?: Profile;
  error?: string;
}

export interface PluginListener {
  descriptionChanged(): void;
  /** The plugin answers for the first time, or again after a failure or a restart. */
  cameUp(name: string): void;
}

/** Docker reads `name` and `name:latest` as one plugin. */
export function driverName(name: string): string {
  return name.replace(/:latest$/, '');
}

/** The node's plugins, and how each is doing. Each is probed by itself, so one that hangs holds up nothing. */
export class Plugins {
  readonly #scope: Scope;
  readonly #standings = new Map<string, Standing>();
  readonly #listener: PluginListener;

  constructor(scope: Scope, listener: PluginListener) {
    this.#listener = listener;
    this.#scope = scope;
  }

  watch(watchPlugins: WatchPlugins): void {
    watchPlugins((plugins) => this.#replace(plugins), this.#scope.signal);
  }

  describe(): CsiInfo[] | undefined {
    const standings = [...this.#standings.values()].sort((a, b) => a.plugin.name.localeCompare(b.plugin.name));
    return standings.length === 0 ? undefined : standings.map(infoOf);
  }

  /** The plugin and what it can do. One whose probe fails is still given, as its own answer says more. */
  async reach(driver: string): Promise<{ plugin: Plugin; profile: Profile }> {
    const standing = this.#standings.get(driverName(driver));
    if (standing === undefined) throw new Error(`this node has no CSI plugin named "${driver}"`);
    const { plugin, profile } = standing;
    return { plugin, profile: profile ?? (await this.call((signal) => plugin.profile(signal))) };
  }

  /** Holds one call to a plugin to the time limit. */
  call<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    return withTimeout(this.#scope.clock, CSI_TIMEOUT_MS, this.#scope.signal, work);
  }

  #replace(plugins: Plugin[]): void {
    for (const [name, { plugin }] of this.#standings) if (!plugins.includes(plugin)) this.#standings.delete(name);
    for (const plugin of plugins) {
      if (this.#standings.has(driverName(plugin.name))) continue;
      const standing = { plugin, error: 'it has not answered yet' };
      this.#standings.set(driverName(plugin.name), standing);
      void this.#keepProbing(standing);
    }
    this.#listener.descriptionChanged();
  }

  async #keepProbing(standing: Standing): Promise<void> {
    const { clock, signal } = this.#scope;
    while (!signal.aborted && this.#standings.get(driverName(standing.plugin.name)) === standing) {
      await this.#probe(standing);
      await sleep(clock, standing.error === undefined ? PROBE_HEALTHY_MS : PROBE_FAILING_MS, signal);
    }
  }

  async #probe(standing: Standing): Promise<void> {
    const { log, signal } = this.#scope;
    const { plugin, profile, error } = standing;
    const before = infoOf(standing);
    try {
      standing.profile = await this.call((call) => plugin.profile(call));
      standing.error = undefined;
      if (error !== undefined || profile?.run !== standing.profile.run) {
        log.info({ plugin: plugin.name }, 'a CSI plugin is ready');
        this.#listener.cameUp(plugin.name);
      }
    } catch (cause) {
      if (signal.aborted) return;
      standing.error = fitToShow(messageOf(cause), {});
      if (standing.error !== error) log.warn({ plugin: plugin.name, reason: standing.error }, 'a CSI plugin fails');
    }
    if (!sameJson(before, infoOf(standing))) this.#listener.descriptionChanged();
  }
}

function infoOf({ plugin, profile, error }: Standing): CsiInfo {
  const { node, controller } = profile ?? {};
  return {
    PluginName: plugin.name,
    NodeID: node?.id,
    MaxVolumesPerNode: node?.maxVolumes || undefined,
    AccessibleTopology: node?.topology,
    Controller: controller && { Creates: controller.creates, Attaches: controller.attaches },
    ControllerElsewhere: profile?.isNodeHalf || undefined,
    Error: error,
  };
}
