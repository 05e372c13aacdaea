import type { PluginSpec } from '../../../core/engine/service-spec.ts';
import { sleep } from '../../../core/util/clock.ts';
import type { TaskController } from '../../contracts/executor.ts';
import { type Observation, type Task, TaskFailure } from '../../contracts/task.ts';
import { isRefusal } from '../../engine/engine.ts';
import { FetchFailure, retryFetch } from '../../engine/fetch-failure.ts';
import { unlessAborted } from '../../runtime/waiting.ts';
import type { FetchParts } from '../images/fetch-parts.ts';
import { pullReference } from '../images/images.ts';
import { EnginePlugin, type Plugin, type Source } from './engine-plugins.ts';
import { pluginName, privilegesRefusal, variablesToSet } from './settings.ts';

const LOOK_EVERY_MS = 2_000;

export interface Claim {
  name: string;
  serviceId: string;
  /** The revision of the service for which the plugin was last fetched. */
  revision?: string;
}

export interface Claims {
  /** Runs one change of the node's plugins at a time. */
  alone<T>(work: () => Promise<T>): Promise<T>;
  find(name: string): Promise<Claim | undefined>;
  save(name: string, claim: Claim | undefined): Promise<void>;
  release(taskId: string): Promise<void>;
}

/** Runs a task as an engine plugin. A node has one copy, which passes from each task of the service to the next. */
export class PluginController implements TaskController {
  readonly #parts: FetchParts;
  readonly #claims: Claims;
  readonly #task: Task;
  readonly #spec: PluginSpec;
  readonly #claim: Claim;
  readonly #plugin: EnginePlugin;

  constructor(parts: FetchParts, claims: Claims, task: Task) {
    const { template, serviceId, revision } = task.spec;
    this.#parts = parts;
    this.#claims = claims;
    this.#task = task;
    this.#spec = template.PluginSpec ?? {};
    this.#claim = { name: pluginName(this.#spec), serviceId, revision };
    this.#plugin = new EnginePlugin(parts, this.#claim.name);
  }

  /** An upgrade is only checked here, so that a bad one is rejected while the old plugin still runs. */
  prepare(signal: AbortSignal): Promise<Observation> {
    return this.#change(signal, async (plugin, claim) => {
      if (plugin === undefined) await this.#install(signal);
      else if (claim?.revision !== this.#claim.revision) await this.#fromRegistry(signal, async () => {});
    });
  }

  start(signal: AbortSignal): Promise<Observation> {
    const { Disabled = false, Env = [] } = this.#spec;
    return this.#change(signal, async (plugin, claim) => {
      if (plugin === undefined) throw new TaskFailure('plugin removed');
      if (claim?.revision !== this.#claim.revision) await this.#upgrade(signal);
      const variables = variablesToSet(await this.#require(), Env);
      if (variables.length > 0) {
        await this.#disable(true);
        await this.#plugin.set(variables);
      }
      if (Disabled) await this.#disable(false);
      else if (!(await this.#require()).Enabled) await this.#plugin.enable();
    });
  }

  async wait(signal: AbortSignal): Promise<Observation> {
    for (;;) {
      // Trouble with the engine says nothing about the plugin.
      const plugin = await unlessAborted(this.#plugin.find(), signal).catch(() => 'unknown' as const);
      signal.throwIfAborted();
      if (plugin === undefined) throw new TaskFailure('plugin removed');
      if (plugin !== 'unknown' && plugin.Enabled === Boolean(this.#spec.Disabled)) {
        throw new TaskFailure(plugin.Enabled ? 'plugin enabled' : 'plugin disabled');
      }
      await sleep(this.#parts.scope.clock, LOOK_EVERY_MS, signal);
    }
  }

  /** Volumes and networks may depend on the plugin, so it runs on until the service's last task is removed. */
  async shutdown(): Promise<Observation> {
    return {};
  }

  remove(): Promise<void> {
    return this.#claims.release(this.#task.id);
  }

  async #change(
    signal: AbortSignal,
    work: (plugin: Plugin | undefined, claim: Claim | undefined) => Promise<void>,
  ): Promise<Observation> {
    if (!this.#parts.config.experimental) {
      throw new TaskFailure(
        'runtime type "plugin" only supported in experimental; start the agent with --experimental',
      );
    }
    const { name, serviceId } = this.#claim;
    try {
      await this.#claims.alone(async () => {
        signal.throwIfAborted();
        const [plugin, claim] = await Promise.all([this.#plugin.find(), this.#claims.find(name)]);
        if (plugin && claim?.serviceId !== serviceId) throw new TaskFailure(`plugin already exists: ${name}`);
        await work(plugin, claim);
      });
    } catch (error) {
      throw error instanceof FetchFailure || isRefusal(error)
        ? new TaskFailure(`plugin ${name}: ${error.message}`)
        : error;
    }
    return {};
  }

  #install(signal: AbortSignal): Promise<void> {
    const { name } = this.#claim;
    return this.#fromRegistry(signal, async (source) => {
      // Claimed first, so that an agent which dies during the pull still knows the plugin for its own.
      await this.#claims.save(name, this.#claim);
      await this.#plugin.install(source, signal).catch(async (error) => {
        if (error instanceof FetchFailure) await this.#claims.save(name, undefined);
        throw error;
      });
    });
  }

  #upgrade(signal: AbortSignal): Promise<void> {
    return this.#fromRegistry(signal, async (source) => {
      await this.#disable(true);
      await this.#plugin.upgrade(source, signal);
      await this.#claims.save(this.#claim.name, this.#claim);
    });
  }

  /** Calls `use` once the registry has shown a plugin that asks for just what the spec grants. */
  #fromRegistry(signal: AbortSignal, use: (source: Source) => Promise<void>): Promise<void> {
    const { Remote = '', Privileges: privileges = [] } = this.#spec;
    const { scope, logins } = this.#parts;
    const remote = pullReference(Remote);
    return retryFetch(scope, signal, () =>
      logins.tryEach({ task: this.#task, image: remote, signal }, async (login) => {
        const asked = await unlessAborted(this.#plugin.privilegesOf(remote, login), signal);
        const refusal = privilegesRefusal(asked, privileges);
        if (refusal !== undefined) throw new TaskFailure(refusal);
        await use({ remote, privileges, login });
      }),
    );
  }

  async #disable(force: boolean): Promise<void> {
    if ((await this.#require()).Enabled) await this.#plugin.disable(force);
  }

  async #require(): Promise<Plugin> {
    const plugin = await this.#plugin.find();
    if (plugin === undefined) throw new TaskFailure('plugin removed');
    return plugin;
  }
}
