import type { IncomingMessage } from 'node:http';
import { text } from 'node:stream/consumers';
import type { z } from 'zod';
import { ErrorReply } from '../../core/protocol/agent.ts';
import { formatToken, parseToken } from '../../core/protocol/credentials.ts';
import { type SplitToken, splitSecret } from '../../core/protocol/split-token.ts';
import { systemClock } from '../../core/util/clock.ts';
import { messageOf } from '../../core/util/log.ts';
import { checkSocketPath, socketOf } from '../../infra/local/socket-path.ts';
import { codeOf } from '../../platform/files.ts';
import { hostOf } from '../../platform/hosts.ts';
import { type HttpCall, HttpClient, openSocket } from '../../platform/http-client.ts';
import { jsonLines } from '../../platform/json-lines.ts';
import { fetchPinnedAuthority, PinMismatch, parseServerUrl, trustOptions } from '../../platform/pinned-tls.ts';

const TIMEOUT_MS = 30_000;

interface LocalCluster {
  kind: 'local';
  socket: string;
}

export interface RemoteCluster {
  kind: 'remote';
  /** With no slash at the end. */
  server: string;
  token: string;
  /** The token as `docker` is given it. */
  halves: SplitToken;
  /** The pinned certificate authority, or undefined when the system's roots apply. */
  authority: string | undefined;
  /** The pin alone proves who the server is, but `docker` also wants the host's name in the certificate. */
  checkName?: boolean;
}

export type Cluster = LocalCluster | RemoteCluster;

/** The server's own refusal, as opposed to a failure to reach it. */
export class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
    readonly code?: string,
  ) {
    super(message);
  }
}

export class Unreachable extends Error {}

export function localCluster(dataDir: string): Cluster {
  const socket = socketOf(dataDir);
  checkSocketPath(socket);
  return { kind: 'local', socket };
}

export async function remoteCluster(server: string, tokenText: string): Promise<RemoteCluster> {
  const url = parseServerUrl(server);
  const token = parseToken(tokenText);
  if (token?.kind !== 'operator') {
    const fault = token ? 'That is a join token, which is for agents.' : 'That is not a Starling token.';
    throw new Error(`${fault} An operator's token starts with STRTKN; "starling token create" makes one.`);
  }
  const cluster: RemoteCluster = {
    kind: 'remote',
    server: url.origin + url.pathname.replace(/\/+$/, ''),
    token: formatToken(token),
    halves: splitSecret(token.secret),
    authority: undefined,
  };
  if (token.pin === undefined || url.protocol === 'http:') return cluster;
  try {
    return { ...cluster, authority: await fetchPinnedAuthority(url, token.pin) };
  } catch (error) {
    throw error instanceof PinMismatch ? error : unreachable(cluster, error);
  }
}

export interface Route {
  method?: 'HEAD' | 'POST' | 'PUT' | 'DELETE';
  path: string;
  headers?: Record<string, string>;
  body?: object;
}

export async function call<T>(cluster: Cluster, route: Route, reply: z.ZodType<T>): Promise<T> {
  const response = await open(cluster, route, AbortSignal.timeout(TIMEOUT_MS));
  return parse(cluster, reply, await bodyOf(cluster, response));
}

/** For a reply that is a line of JSON at a time. It ends early if the connection breaks or falls silent. */
export async function* callForLines<T>(cluster: Cluster, route: Route, line: z.ZodType<T>): AsyncGenerator<T> {
  const silence = new AbortController();
  const watch = (): (() => void) => systemClock.after(TIMEOUT_MS, () => silence.abort());
  let cancel = watch();
  try {
    for await (const json of jsonLines(await open(cluster, route, silence.signal))) {
      // A caller that is slow to take a line is not the server's silence.
      cancel();
      yield parse(cluster, line, json);
      cancel = watch();
    }
  } catch (error) {
    if (codeOf(error) !== 'ECONNRESET') throw error;
  } finally {
    cancel();
  }
}

/** Gives a reply that is no refusal. */
async function open(cluster: Cluster, route: Route, signal: AbortSignal): Promise<IncomingMessage> {
  const response = await send(cluster, route, signal).catch((error) => {
    throw unreachable(cluster, error);
  });
  if ((response.statusCode ?? 0) < 300) return response;
  throw await refusalIn(cluster, response);
}

export async function refusalIn(cluster: Cluster, response: IncomingMessage): Promise<Refusal> {
  const status = response.statusCode ?? 0;
  const { message, code } = ErrorReply.safeParse(await bodyOf(cluster, response)).data ?? {};
  return new Refusal(status, message ?? `${placeOf(cluster)} answered with status ${status}.`, code);
}

/** Gives any reply, as soon as its headers have come. */
export async function send(
  cluster: Cluster,
  { method, path, headers, body }: Route,
  signal = AbortSignal.timeout(TIMEOUT_MS),
): Promise<IncomingMessage> {
  const call = {
    method,
    headers: { ...headers, ...(body && { 'Content-Type': 'application/json' }) },
    body: JSON.stringify(body),
    signal,
    // A command makes too few calls to keep a connection.
    isRepeatable: false,
  };
  return transmit(cluster, path, call);
}

/** The same for a call of any shape, with no time limit. */
export function forward(cluster: Cluster, path: string, call: HttpCall): Promise<IncomingMessage> {
  return transmit(cluster, path, call).catch((error) => {
    throw unreachable(cluster, error);
  });
}

const clients = new WeakMap<RemoteCluster, HttpClient>();

async function transmit(cluster: Cluster, path: string, call: HttpCall): Promise<IncomingMessage> {
  if (cluster.kind === 'local') return openSocket(cluster.socket, path, call);
  const { server, token, authority, checkName } = cluster;
  const client =
    clients.get(cluster) ?? new HttpClient(new URL(server), checkName ? { ca: authority } : trustOptions(authority));
  clients.set(cluster, client);
  return client.open(path, { ...call, headers: { ...call.headers, Authorization: `Bearer ${token}` } });
}

async function bodyOf(cluster: Cluster, response: IncomingMessage): Promise<unknown> {
  try {
    const content = await text(response);
    const isJson = content !== '' && response.headers['content-type']?.startsWith('application/json');
    return isJson ? JSON.parse(content) : undefined;
  } catch (error) {
    throw unreachable(cluster, error);
  }
}

function parse<T>(cluster: Cluster, schema: z.ZodType<T>, json: unknown): T {
  const parsed = schema.safeParse(json);
  if (!parsed.success)
    throw new Error(`${placeOf(cluster)} does not answer like a Starling server. Check the address.`);
  return parsed.data;
}

function placeOf(cluster: Cluster): string {
  return cluster.kind === 'local' ? cluster.socket : cluster.server;
}

function unreachable(cluster: Cluster, cause: unknown): Error {
  return new Unreachable(whyUnreachable(cluster, cause), { cause });
}

function whyUnreachable(cluster: Cluster, cause: unknown): string {
  const code = String(codeOf(cause));
  const detail = code === 'ABORT_ERR' ? `no answer in ${TIMEOUT_MS / 1000} s` : messageOf(cause) || code;
  if (cluster.kind === 'local') {
    if (code === 'EACCES') return `This user may not use ${cluster.socket}. Run this as the server's user.`;
    if (code !== 'ENOENT' && code !== 'ECONNREFUSED') return `Cannot reach ${cluster.socket}: ${detail}.`;
    return (
      `No server is running at ${cluster.socket}. Start one with "starling up", ` +
      'or name another with --data-dir, or with --server and --token.'
    );
  }
  if (code === 'ERR_TLS_CERT_ALTNAME_INVALID') {
    const host = hostOf(new URL(cluster.server));
    const fix = cluster.authority ? `restart the server with --advertise ${host}` : 'get the server one that does';
    return `The server's certificate does not name ${host}. Use a name that it has, or ${fix}.`;
  }
  if (/SELF_SIGNED|UNABLE_TO_(VERIFY|GET_ISSUER)/.test(code)) {
    return (
      `The certificate of ${cluster.server} is not trusted: ${detail}. Check that the token is from that cluster. ` +
      "If a private authority signed it, name that authority's file in NODE_EXTRA_CA_CERTS."
    );
  }
  return `Cannot reach ${cluster.server}: ${detail}.`;
}
