import { type Duplex, Readable } from 'node:stream';
import type { ContentfulStatusCode } from 'hono/utils/http-status';
import { CONTAINER_TUNNEL, type ContainerCall, TICKET_HEADER } from '../../core/protocol/tunnel/container-calls.ts';
import { attach, type ContainerReply, closeTunnel, readReply } from '../../core/protocol/tunnel/container-replies.ts';
import { TunnelBroken } from '../../core/protocol/tunnel/stream.ts';
import { ApiError } from '../http/errors.ts';
import type { Call } from '../http/route.ts';
import { CutShort, endWhenShutOut, streamOf } from '../http/stream.ts';
import type { StreamKind } from '../http/stream-places.ts';
import { takeOver, upgradeOf } from '../http/upgrade.ts';
import { type Destination, dialTunnel, openTunnel } from '../requests/tunnels/open.ts';
import type { TunnelsContext } from '../requests/tunnels/tunnels.ts';

const LONGEST_REPLY_MIB = 8;

export interface NodeCall extends Omit<ContainerCall, 'query'> {
  nodeId: string;
}

/** Whether the client is `starling connect` or `starling exec`, which hold a long call's tunnel themselves. */
export const takesTickets = (c: Call): boolean => c.req.header(TICKET_HEADER) !== undefined;

function destinationOf(c: Call, { nodeId, ...call }: NodeCall): Destination {
  return { nodeId, kind: CONTAINER_TUNNEL, params: { ...call, query: c.req.query() } satisfies ContainerCall };
}

function asRefusal(error: unknown): never {
  throw error instanceof TunnelBroken ? new ApiError(502, error.message) : error;
}

/** It has a limit, so that no node can fill this process's memory. */
async function whole({ body }: ContainerReply): Promise<Buffer> {
  const parts: Buffer[] = [];
  let length = 0;
  for await (const part of body) {
    length += part.length;
    if (length > LONGEST_REPLY_MIB * 1024 * 1024) {
      throw new TunnelBroken(`the node's reply is larger than ${LONGEST_REPLY_MIB} MiB, which is the limit`);
    }
    parts.push(part);
  }
  return Buffer.concat(parts);
}

/** Gives a reply that is no refusal. The caller must close its tunnel. */
async function begin(
  context: TunnelsContext,
  c: Call,
  call: NodeCall,
  body?: Readable,
): Promise<{ tunnel: Duplex; reply: ContainerReply }> {
  const tunnel = await dialTunnel(context, c, destinationOf(c, call));
  const { signal } = c.req.raw;
  const abandon = (): void => void tunnel.destroy(new TunnelBroken('the caller has gone'));
  const replying = readReply(tunnel);
  if (signal.aborted) abandon();
  signal.addEventListener('abort', abandon);
  body?.on('error', abandon).pipe(tunnel);
  try {
    const reply = await replying;
    if (reply.status < 400) return { tunnel, reply };
    throw new ApiError(reply.status as ContentfulStatusCode, (await whole(reply)).toString());
  } catch (error) {
    await closeTunnel(tunnel);
    return asRefusal(error);
  }
}

/** For a call whose reply is small, and soon over. */
export async function ask(
  context: TunnelsContext,
  c: Call,
  call: NodeCall,
  body?: Readable,
): Promise<Omit<ContainerReply, 'body'> & { body: Buffer }> {
  const { tunnel, reply } = await begin(context, c, call, body);
  try {
    return { ...reply, body: await whole(reply).catch(asRefusal) };
  } finally {
    await closeTunnel(tunnel);
  }
}

export async function answer(context: TunnelsContext, c: Call, call: NodeCall, body?: Readable): Promise<Response> {
  const reply = await ask(context, c, call, body);
  const content = reply.body.length > 0 ? new Uint8Array(reply.body) : null;
  return c.newResponse(content, reply.status as ContentfulStatusCode, reply.headers);
}

export async function giveTicket(context: TunnelsContext, c: Call, call: NodeCall): Promise<Response> {
  return c.json(await openTunnel(context, c, destinationOf(c, call)), 200, { [TICKET_HEADER]: '1' });
}

/** For a reply that may be long. It comes no faster than it is read. */
export async function stream(context: TunnelsContext, c: Call, call: NodeCall, place?: StreamKind): Promise<Response> {
  if (takesTickets(c)) return giveTicket(context, c, call);
  const { tunnel, reply } = await begin(context, c, call);
  if (call.name === 'start-exec' && upgradeOf(c)) {
    void attach(takeOver(context, c, reply.headers), tunnel, reply);
    return c.body(null);
  }
  async function* parts(): AsyncGenerator<Uint8Array> {
    try {
      yield* reply.body;
    } catch (error) {
      throw error instanceof TunnelBroken ? new CutShort(error.message) : error;
    } finally {
      await closeTunnel(tunnel);
    }
  }
  const body = await streamOf(context, c, { place }, (signal) => {
    const reasonOf = (): string => (signal.reason instanceof CutShort ? signal.reason.message : 'the caller has gone');
    signal.addEventListener('abort', () => tunnel.destroy(new TunnelBroken(reasonOf())));
    return parts();
  }).catch(async (error) => {
    await closeTunnel(tunnel);
    throw error;
  });
  // No one will read the body of a HEAD.
  if (c.req.method === 'HEAD') await body.cancel().then(() => closeTunnel(tunnel));
  return c.body(body, 200, reply.headers);
}

/** Sends the request's body to the node, for as long as the caller's credential holds. */
export async function upload(context: TunnelsContext, c: Call, call: NodeCall): Promise<Response> {
  const archive = uploadOf(c);
  const ended = new AbortController();
  ended.signal.addEventListener('abort', () => {
    if (ended.signal.reason instanceof CutShort) archive.destroy(ended.signal.reason);
  });
  if (c.get('principal').kind !== 'socket') void endWhenShutOut(context, c, ended);
  return answer(context, c, call, archive).finally(() => ended.abort());
}

/** Node's own stream where there is one, since the web stream that is made from it reads far ahead. */
function uploadOf(c: Call): Readable {
  const incoming = (c.env as { incoming?: Readable } | undefined)?.incoming;
  return incoming ?? Readable.fromWeb(c.req.raw.body ?? new Blob([]).stream());
}
