import { readFile } from 'node:fs/promises';
import type { DriverOptions } from '../../../core/driver/options.ts';
import { AUTH_SECRET, type RegistryLogin } from '../../../core/protocol/agent.ts';
import { messageOf } from '../../../core/util/log.ts';
import { readDockerConfig, readSecretLogin, serverOf } from '../../../platform/logins/formats.ts';
import { askHelper, HELPER_TIMEOUT_MS } from '../../../platform/logins/helper.ts';
import type { NodeConfig } from '../../config/schema.ts';
import type { Task } from '../../contracts/task.ts';
import type { SecretSource } from '../../control-plane/client.ts';
import { FetchFailure } from '../../engine/fetch-failure.ts';
import type { Scope } from '../../runtime/scope.ts';
import { unlessAborted, withTimeout } from '../../runtime/waiting.ts';

export interface Pull extends Pick<DriverOptions, 'auth' | 'auth_soft_fail'> {
  task: Task;
  image: string;
  signal: AbortSignal;
}

type Found = RegistryLogin | undefined;

const NO_LOGIN: RegistryLogin = {};

/** Finds logins for a pull. They are looked up each time and kept nowhere, so one that is renewed just works. */
export class Logins {
  readonly #scope: Scope;
  readonly #config: NodeConfig['auth'];
  readonly #secrets: SecretSource;
  /** Tasks that arrive together share one run of a helper, and so one login and one pull. */
  readonly #asking = new Map<string, Promise<Found>>();

  constructor(scope: Scope, config: NodeConfig['auth'], secrets: SecretSource) {
    this.#scope = scope;
    this.#config = config;
    this.#secrets = secrets;
  }

  /** Goes on to the next login only when the registry denies access, as it does with one that has expired. */
  async tryEach<T>(pull: Pull, attempt: (login: RegistryLogin) => Promise<T>): Promise<T> {
    const tried = new Set<string>();
    let firstDenial: FetchFailure | undefined;
    for await (const login of this.#candidates(pull)) {
      if (login === undefined || tried.has(JSON.stringify(login))) continue;
      tried.add(JSON.stringify(login));
      try {
        return await attempt(login);
      } catch (error) {
        if (!(error instanceof FetchFailure) || error.kind !== 'denied') throw error;
        firstDenial ??= error;
      }
    }
    throw firstDenial;
  }

  /** Gives at least one. */
  async *#candidates(pull: Pull): AsyncGenerator<Found> {
    let hasAny = false;
    for await (const login of this.#configured(pull)) {
      hasAny ||= login !== undefined;
      yield login;
    }
    if (!hasAny || pull.auth_soft_fail) yield NO_LOGIN;
    // The service may have been given a login since the task was made.
    const { task, signal } = pull;
    if (task.spec.login === undefined) yield await unlessAborted(this.#secrets.login(task.id), signal);
  }

  async *#configured(pull: Pull): AsyncGenerator<Found> {
    const { task, image, signal, auth } = pull;
    const { config, helper } = this.#config;
    const server = serverOf(image);
    if (auth !== undefined) {
      const secret = await unlessAborted(this.#secrets.file(task.id, AUTH_SECRET), signal);
      yield await this.#lookUp(pull, `secret ${auth}`, async () => {
        if (secret === undefined) throw new Error('it was removed');
        return readSecretLogin(Buffer.from(secret.data, 'base64').toString(), server);
      });
    }
    if (task.spec.login !== undefined) yield await unlessAborted(this.#secrets.login(task.id), signal);

    const read = async (path: string): Promise<ReturnType<typeof readDockerConfig>> =>
      readDockerConfig(await readFile(path, 'utf8'), server);
    const file = config === undefined ? undefined : await this.#lookUp(pull, config, () => read(config));
    yield file?.login;
    for (const program of new Set([...(file?.helpers ?? []), ...(helper ? [helper] : [])])) {
      yield await this.#lookUp(pull, program, () => this.#ask(program, server));
    }
  }

  async #lookUp<T>(
    { task, signal, auth_soft_fail }: Pull,
    source: string,
    look: () => Promise<T>,
  ): Promise<T | undefined> {
    try {
      return await unlessAborted(look(), signal);
    } catch (error) {
      signal.throwIfAborted();
      const failure = `cannot get a login from ${source}: ${messageOf(error)}`;
      if (!auth_soft_fail) throw new FetchFailure(failure, 'lasting');
      this.#scope.log.warn({ task: task.id }, failure);
      return undefined;
    }
  }

  #ask(program: string, server: string): Promise<Found> {
    const { clock, signal } = this.#scope;
    const key = `${program} ${server}`;
    const asking =
      this.#asking.get(key) ??
      withTimeout(clock, HELPER_TIMEOUT_MS, signal, (ending) => askHelper(program, server, ending)).finally(() =>
        this.#asking.delete(key),
      );
    this.#asking.set(key, asking);
    return asking;
  }
}
