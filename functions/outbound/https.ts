import { once } from 'node:events';
import { type IncomingHttpHeaders, type IncomingMessage, request } from 'node:http';
import { isIP } from 'node:net';
import type { Duplex } from 'node:stream';
import { isContainer } from '../../core/util/collections.ts';
import type { OutboundContext } from './context.ts';
import type { Destination } from './dialler.ts';
import { isInward } from './guard.ts';

/** Short, because every `docker service create` waits for it where no registry is in reach. */
const CONNECT_MS = 3000;
const MAX_REDIRECTS = 5;
const MAX_BODY_BYTES = 4 * 1024 * 1024;
const REDIRECTS = [301, 302, 303, 307, 308];

/** Its message never quotes what a host sent, nor a URL's path or query: any of those could hold a credential. */
export class CallError extends Error {
  constructor(
    readonly reason: 'forbidden' | 'unauthorized' | 'missing' | 'failed',
    message: string,
  ) {
    super(message);
  }
}

export interface Call {
  url: URL;
  accept?: string;
  authorization?: string;
  /** Makes it a POST. */
  form?: URLSearchParams;
  /** Makes it a POST of which only the status is read. */
  notice?: { json: string; headers: Record<string, string> };
}

export interface Reply {
  /** Who answered, after any redirects. */
  url: URL;
  status: number;
  headers: IncomingHttpHeaders;
  /** Empty unless the status is 200. */
  body: Buffer;
}

export type Fetch = (call: Call) => Promise<Reply>;

type Ports = Pick<OutboundContext, 'dialler' | 'clock' | 'settings'>;

interface Limit {
  /** Who is to blame when time runs out. */
  callee: string;
  totalMs: number;
}

/** Lends a way to call hosts that a caller named. All calls share one deadline, and no connection outlasts `use`. */
export async function withGuardedFetch<T>(
  ports: Ports,
  { callee, totalMs }: Limit,
  use: (fetch: Fetch) => Promise<T>,
): Promise<T> {
  const ended = new AbortController();
  const late = `${callee} did not finish answering within ${totalMs / 1000} s`;
  try {
    return await within(
      ports,
      totalMs,
      late,
      use((call) => follow(ports, call, ended.signal)),
    );
  } finally {
    ended.abort();
  }
}

function within<T>({ clock }: Ports, limitMs: number, complaint: string, work: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const cancel = clock.after(limitMs, () => reject(new CallError('failed', complaint)));
    work.then(resolve, reject).finally(cancel);
  });
}

async function follow(ports: Ports, first: Call, signal: AbortSignal): Promise<Reply> {
  let call = first;
  for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
    const reply = await exchange(ports, call, signal);
    const { location } = reply.headers;
    if (!REDIRECTS.includes(reply.status) || !location || !URL.canParse(location, call.url.href)) return reply;
    const url = new URL(location, call.url);
    // Any other redirect would lose the notice, and what then answered would seem to have taken it.
    if (call.notice && (url.origin !== call.url.origin || reply.status < 307)) return reply;
    // Credentials, in the header or the form, are only for the host that they were first sent to.
    call = url.origin === call.url.origin ? { ...call, url } : { url, accept: call.accept };
  }
  throw new CallError('failed', `${first.url.host} redirected more than ${MAX_REDIRECTS} times`);
}

async function exchange(ports: Ports, call: Call, signal: AbortSignal): Promise<Reply> {
  const { host } = call.url;
  try {
    const late = `cannot reach ${host}: no connection within ${CONNECT_MS / 1000} s`;
    return await send(await within(ports, CONNECT_MS, late, connect(ports, call.url, signal)), call, signal);
  } catch (error) {
    if (error instanceof CallError) throw error;
    const code = isContainer(error) && typeof error.code === 'string' ? error.code : 'the connection failed';
    throw new CallError('failed', `cannot reach ${host} over HTTPS: ${code}`);
  }
}

/** Why a call to the URL would be refused just now. A host that cannot be looked up may exist later. */
export async function refusalToCall(ports: Ports, url: URL): Promise<string | undefined> {
  return within(ports, CONNECT_MS, 'no answer', destinationOf(ports, url)).then(
    () => undefined,
    (error) => (error instanceof CallError && error.reason === 'forbidden' ? error.message : undefined),
  );
}

async function connect(ports: Ports, url: URL, signal: AbortSignal): Promise<Duplex> {
  const destination = await destinationOf(ports, url);
  signal.throwIfAborted();
  return ports.dialler.dial(destination, signal);
}

async function destinationOf({ dialler, settings }: Ports, url: URL): Promise<Destination> {
  if (url.protocol !== 'https:') throw new CallError('forbidden', `refused to call ${url.host} without HTTPS`);
  const host = url.hostname.replace(/^\[|\]$/g, '');
  const resolved = isIP(host) ? [host] : await dialler.resolve(host);
  const addresses = settings.allowedRegistries?.includes(url.host) ? resolved : resolved.filter((at) => !isInward(at));
  if (addresses.length === 0) {
    throw new CallError(
      'forbidden',
      `refused to call ${url.host}, which is a loopback or link-local address; ` +
        'to allow it, list it with --allow-registry or STARLING_ALLOW_REGISTRY',
    );
  }
  return { host, port: Number(url.port || 443), addresses };
}

async function send(
  connection: Duplex,
  { url, accept, authorization, form, notice }: Call,
  signal: AbortSignal,
): Promise<Reply> {
  try {
    const outgoing = request({
      createConnection: () => connection,
      method: form || notice ? 'POST' : 'GET',
      path: url.pathname + url.search,
      headers: {
        host: url.host,
        'user-agent': 'starling',
        ...(accept && { accept }),
        ...(authorization && { authorization }),
        ...(form && { 'content-type': 'application/x-www-form-urlencoded' }),
        ...(notice && { 'content-type': 'application/json', ...notice.headers }),
      },
    });
    // Once there is a response, a failure shows in reading its body.
    outgoing.on('error', () => undefined).end(notice?.json ?? form?.toString());
    const [incoming]: IncomingMessage[] = await once(outgoing, 'response', { signal });
    const { statusCode: status = 0, headers = {} } = incoming ?? {};
    const body = incoming && status === 200 && !notice ? await bodyOf(incoming, url) : Buffer.alloc(0);
    return { url, status, headers, body };
  } finally {
    connection.destroy();
  }
}

async function bodyOf(incoming: AsyncIterable<Buffer>, { host }: URL): Promise<Buffer> {
  const parts: Buffer[] = [];
  let bytes = 0;
  for await (const part of incoming) {
    bytes += part.length;
    if (bytes > MAX_BODY_BYTES) {
      throw new CallError('failed', `${host} sent more than ${MAX_BODY_BYTES} bytes, which is the limit`);
    }
    parts.push(part);
  }
  return Buffer.concat(parts);
}
