import { z } from 'zod';
import type { PluginPrivilege } from '../../../core/engine/service-spec.ts';
import type { RegistryLogin } from '../../../core/protocol/agent.ts';
import { dial, type EngineRequest, isRefusal, streamFrom, tolerate } from '../../engine/engine.ts';
import { FetchFailure } from '../../engine/fetch-failure.ts';
import type { FetchParts } from '../images/fetch-parts.ts';

const ENABLE_TIMEOUT_S = 30;

const Plugin = z.object({
  Enabled: z.boolean(),
  Settings: z.object({ Env: z.array(z.string()).nullish() }),
  Config: z.object({ Env: z.array(z.object({ Name: z.string(), Value: z.string().nullish() })).nullish() }),
});
export type Plugin = z.infer<typeof Plugin>;

const Privileges = z.array(z.object({ Name: z.string(), Value: z.array(z.string()) })).nullable();

/** Where a plugin comes from, and what it is granted. */
export interface Source {
  remote: string;
  privileges: PluginPrivilege[];
  login: RegistryLogin;
}

/** The engine's calls on one managed plugin. Those that change it run to their end, whoever stops waiting. */
export class EnginePlugin {
  readonly #parts: FetchParts;
  readonly #name: string;
  readonly #path: string;

  constructor(parts: FetchParts, name: string) {
    this.#parts = parts;
    this.#name = name;
    this.#path = `/plugins/${encodeURIComponent(name)}`;
  }

  async find(): Promise<Plugin | undefined> {
    return Plugin.optional().parse(
      await this.#call({ method: 'GET', path: `${this.#path}/json` }).catch(tolerate(404)),
    );
  }

  /** What the plugin in the registry asks for. */
  async privilegesOf(remote: string, login: RegistryLogin): Promise<PluginPrivilege[]> {
    const request = { method: 'GET', path: '/plugins/privileges', query: { remote }, login } as const;
    const reply = await this.#call(request).catch((error) => {
      throw isRefusal(error) ? FetchFailure.of(error) : error;
    });
    // dockerode hands a reply of `null` on as its bytes.
    return Privileges.parse(Buffer.isBuffer(reply) ? JSON.parse(reply.toString()) : reply) ?? [];
  }

  install(source: Source, signal: AbortSignal): Promise<void> {
    return this.#fetch('/plugins/pull', source, signal);
  }

  /** It must be disabled. */
  upgrade(source: Source, signal: AbortSignal): Promise<void> {
    return this.#fetch(`${this.#path}/upgrade`, source, signal);
  }

  /** It must be disabled. */
  async set(variables: string[]): Promise<void> {
    await this.#call({ method: 'POST', path: `${this.#path}/set`, body: variables });
  }

  async enable(): Promise<void> {
    await this.#call({ method: 'POST', path: `${this.#path}/enable`, query: { timeout: ENABLE_TIMEOUT_S } });
  }

  /** Without `force`, the engine refuses while volumes or networks use the plugin. */
  async disable(force: boolean): Promise<void> {
    await this.#call({ method: 'POST', path: `${this.#path}/disable`, query: { force } });
  }

  async remove(): Promise<void> {
    await this.#call({ method: 'DELETE', path: this.#path, query: { force: true } }).catch(tolerate(404));
  }

  async #fetch(path: string, { remote, privileges: body, login }: Source, signal: AbortSignal): Promise<void> {
    const { engine, transfers } = this.#parts;
    const request = { method: 'POST', path, query: { remote, name: this.#name }, body, login } as const;
    await transfers.follow((abortSignal) => streamFrom(engine, { ...request, abortSignal }), signal);
  }

  #call(request: Omit<EngineRequest, 'abortSignal'>): Promise<unknown> {
    return this.#parts.engine.call((docker, abortSignal) => dial(docker, { ...request, abortSignal }));
  }
}
