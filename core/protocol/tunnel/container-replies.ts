import type { Duplex, Readable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { FRAME_HEADER_BYTES } from '../logs.ts';
import { ReplyHead } from './container-calls.ts';
import { TunnelBroken } from './stream.ts';

const LONGEST_HEAD_BYTES = 64 * 1024;
const LONGEST_FRAME_BYTES = 4 * 1024 * 1024;
/** The engine's stream for its own errors, which `docker` prints and fails with. */
const SYSTEM_ERROR = 3;

export interface ContainerReply extends ReplyHead {
  /** Where the format has room for it, a tunnel that breaks ends the body with the reason. */
  body: AsyncIterable<Buffer>;
}

/** Unlike a plain loop over a stream, this leaves its other direction open. */
export const partsOf = (stream: Readable): AsyncIterableIterator<Buffer> => stream.iterator({ destroyOnReturn: false });

export async function readReply(tunnel: Duplex): Promise<ContainerReply> {
  // Whoever reads next is told.
  tunnel.on('error', () => {});
  const parts = partsOf(tunnel);
  let start = Buffer.alloc(0);
  while (!start.includes('\n')) {
    const { done, value } = await parts.next();
    if (done || start.length > LONGEST_HEAD_BYTES) throw new TunnelBroken('the node gave no reply');
    start = Buffer.concat([start, value]);
  }
  const length = start.indexOf('\n') + 1;
  const head = ReplyHead.parse(JSON.parse(start.subarray(0, length).toString()));
  async function* rest(): AsyncGenerator<Buffer> {
    if (start.length > length) yield start.subarray(length);
    yield* parts;
  }
  return { ...head, body: withLastWords(head.output === 'frames' ? wholeFrames(rest()) : rest(), head.output) };
}

/** Resolves once nothing more will be sent, which a function must wait for. */
export async function closeTunnel(tunnel: Duplex): Promise<void> {
  await finished(tunnel.destroy()).catch(() => undefined);
}

async function* withLastWords(parts: AsyncIterable<Buffer>, output: ReplyHead['output']): AsyncGenerator<Buffer> {
  try {
    yield* parts;
  } catch (error) {
    if (!(error instanceof TunnelBroken && output)) throw error;
    if (output === 'terminal') return yield Buffer.from(`\r\nstarling: ${error.message}\r\n`);
    const words = Buffer.from(error.message);
    const header = Buffer.alloc(FRAME_HEADER_BYTES).fill(SYSTEM_ERROR, 0, 1);
    header.writeUInt32BE(words.length, 4);
    yield Buffer.concat([header, words]);
  }
}

/** The same bytes, cut only between frames, so that another frame can follow any part. */
export async function* wholeFrames(parts: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let held: Buffer = Buffer.alloc(0);
  for await (const part of parts) {
    held = held.length > 0 ? Buffer.concat([held, part]) : part;
    let whole = 0;
    while (whole + FRAME_HEADER_BYTES <= held.length) {
      const next = whole + FRAME_HEADER_BYTES + held.readUInt32BE(whole + 4);
      if (next > held.length) break;
      whole = next;
    }
    if (whole > 0) yield held.subarray(0, whole);
    held = held.subarray(whole);
    if (held.length > LONGEST_FRAME_BYTES) throw new TunnelBroken("the output is not in the engine's frames");
  }
}

/** Joins a client's upgraded connection to a command, until either has ended. */
export async function attach(client: Duplex, tunnel: Duplex, { body }: ContainerReply): Promise<void> {
  client.once('close', () => tunnel.destroy());
  if (client.destroyed) tunnel.destroy();
  client.pipe(tunnel);
  try {
    for await (const part of body) await written(client, part);
    // To close with input unread would reset the connection, and lose the end of the output.
    client.unpipe(tunnel).resume().end();
  } catch {
    client.destroy();
  }
  await closeTunnel(tunnel);
}

export function written(stream: NodeJS.WritableStream, bytes: Uint8Array | string): Promise<void> {
  return new Promise((resolve, reject) => stream.write(bytes, (error) => (error ? reject(error) : resolve())));
}
