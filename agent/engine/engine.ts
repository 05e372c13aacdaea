import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { Readable } from 'node:stream';
import Docker from 'dockerode';
import { z } from 'zod';
import type { RegistryLogin } from '../../core/protocol/agent.ts';
import { systemClock } from '../../core/util/clock.ts';
import { secureRandom } from '../../core/util/ids.ts';
import { type Logger, messageOf } from '../../core/util/log.ts';
import { type HttpCall, send } from '../../platform/http-client.ts';
import type { Scope } from '../runtime/scope.ts';
import { withTimeout } from '../runtime/waiting.ts';
import { connectionOptions, type TlsFiles } from './endpoint.ts';

export const CALL_TIMEOUT_MS = 5 * 60_000;
const VERSION_TIMEOUT_MS = 10_000;

/** API versions are written as their minor number: 41 is 1.41, which is Docker 20.10. */
const OLDEST_API = 41;
const NEWEST_API = 52;

const apiVersion = z
  .string()
  .regex(/^1\.\d+$/)
  .transform((version) => Number(version.slice(2)));
const Versions = z.object({ Version: z.string(), ApiVersion: apiVersion, MinAPIVersion: apiVersion.optional() });

/** The engine answered with an error. Any other failure of a call means that it could not be reached. */
export class EngineRefusal extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

export function isRefusal(error: unknown, ...statuses: number[]): error is EngineRefusal {
  return error instanceof EngineRefusal && (statuses.length === 0 || statuses.includes(error.status));
}

/** For `catch`: turns these refusals into `undefined`. */
export function tolerate(...statuses: number[]): (error: unknown) => undefined {
  return (error) => {
    if (!isRefusal(error, ...statuses)) throw error;
  };
}

/** The newest version that both sides speak. */
export function chooseApi(reply: unknown): number {
  const { Version, ApiVersion, MinAPIVersion = 0 } = Versions.parse(reply);
  if (ApiVersion < OLDEST_API) throw new Error(`Docker ${Version} is too old: Starling needs 20.10 or later`);
  return Math.max(MinAPIVersion, Math.min(ApiVersion, NEWEST_API));
}

interface Client {
  docker: Docker;
  api: number;
}

/** The connection to the Docker engine: an agreed API version, a limit on every call, and plain errors. */
export class Engine {
  readonly #scope: Scope;
  readonly #endpoint: string;
  readonly #tls: TlsFiles;
  #client: Promise<Client> | undefined;

  constructor(scope: Scope, endpoint: string, tls: TlsFiles = {}) {
    this.#scope = scope;
    this.#endpoint = endpoint;
    this.#tls = tls;
  }

  async api(): Promise<number> {
    return (await this.#connect()).api;
  }

  /** With no signal of its own, a call is cut short only by its time limit or by the end of the scope. */
  async call<T>(
    work: (docker: Docker, abortSignal: AbortSignal) => Promise<T>,
    { signal = this.#scope.signal, timeoutMs = CALL_TIMEOUT_MS }: { signal?: AbortSignal; timeoutMs?: number } = {},
  ): Promise<T> {
    try {
      return await withTimeout(this.#scope.clock, timeoutMs, signal, async (abortSignal) =>
        work((await this.#connect()).docker, abortSignal),
      );
    } catch (error) {
      throw signal.aborted ? error : this.#explain(error);
    }
  }

  /** For a call that is passed on as it is. Any reply resolves, and the caller's signal is its only limit. */
  async open(path: string, { body, ...call }: HttpCall): Promise<IncomingMessage> {
    try {
      const { protocol, timeout: _, ...options } = await connectionOptions(this.#endpoint, this.#tls);
      const to = { ...options, path: `/v1.${await this.api()}${path}` };
      return await send(
        (protocol === 'https' ? https : http).request({ ...to, ...call } as https.RequestOptions),
        body,
      );
    } catch (error) {
      throw call.signal?.aborted ? error : this.#explain(error);
    }
  }

  /** An engine that went away may come back as another version. */
  renegotiate(): void {
    this.#client = undefined;
  }

  #connect(): Promise<Client> {
    this.#client ??= this.#negotiate().catch((error) => {
      this.renegotiate();
      throw error;
    });
    return this.#client;
  }

  async #negotiate(): Promise<Client> {
    const { clock, signal } = this.#scope;
    const options = await connectionOptions(this.#endpoint, this.#tls);
    const reply = await withTimeout(clock, VERSION_TIMEOUT_MS, signal, (abortSignal) =>
      dial(new Docker(options), { method: 'GET', path: '/version', abortSignal }),
    );
    const api = chooseApi(reply);
    return { docker: new Docker({ ...options, version: `v1.${api}` }), api };
  }

  #explain(error: unknown): Error {
    const message = messageOf(error);
    if (error instanceof Error && 'statusCode' in error && typeof error.statusCode === 'number') {
      // dockerode puts its own guess at the meaning of the status before the engine's words.
      return new EngineRefusal(error.statusCode, message.replace(/^\(HTTP code \d+\) .*? - /, '').trim());
    }
    return new Error(`Docker at ${this.#endpoint} is not available: ${message}`, { cause: error });
  }
}

/** An engine for the length of one job, outside any agent. */
export function withEngine<T>(
  log: Logger,
  endpoint: string,
  tls: TlsFiles,
  job: (engine: Engine) => Promise<T>,
): Promise<T> {
  const ending = new AbortController();
  const scope = { clock: systemClock, random: secureRandom, log, signal: ending.signal };
  return job(new Engine(scope, endpoint, tls)).finally(() => ending.abort());
}

export interface EngineRequest {
  method: 'GET' | 'POST' | 'DELETE';
  path: string;
  query?: object;
  body?: object;
  /** A tar archive, in place of the body. */
  file?: Readable;
  login?: RegistryLogin;
  /** Gives the reply as a stream, unread. */
  isStream?: boolean;
  abortSignal: AbortSignal;
}

const SUCCESSES = { 200: true, 201: true, 204: true };

/** For the calls whose dockerode method cannot be aborted, drops part of the reply or copies the body into the URL. */
export function dial(docker: Docker, { path, query = {}, body, login, ...rest }: EngineRequest): Promise<unknown> {
  const options = { _query: query, _body: body };
  return new Promise((resolve, reject) => {
    docker.modem.dial(
      { ...rest, path: `${path}?`, options, authconfig: login, statusCodes: SUCCESSES },
      (error, reply) => (error ? reject(error) : resolve(reply)),
    );
  });
}

/** The reply lasts until the request's signal aborts. An upload has no time limit: its sender judges its progress. */
export async function streamFrom(engine: Engine, request: EngineRequest): Promise<Readable> {
  const limits = { signal: request.abortSignal, timeoutMs: request.file && Number.POSITIVE_INFINITY };
  const reply = await engine.call((docker) => dial(docker, { ...request, isStream: true }), limits);
  if (!(reply instanceof Readable)) throw new Error(`the engine's reply to ${request.path} is no stream`);
  return reply;
}
