import { FRAME_HEADER_BYTES, FRAME_STREAMS, type LogLine, type LogOptions, LogTime } from '../../core/protocol/logs.ts';
import { type Engine, streamFrom, tolerate } from '../engine/engine.ts';
import type { Container } from './containers.ts';

/** It was removed, or is being. */
const GONE = [404, 409];
/** More than the engine puts in one message, even if it had to replace every byte. */
const LONGEST_MESSAGE = 64 * 1024;

/** Asked for timestamps and details, the engine begins each message with its time and its attributes. */
const PREFIX = /^(\S+) (\S*) /;

/** The engine is read no faster than the lines are taken. */
export async function containerLogs(
  engine: Engine,
  { Id, Config }: Container,
  { tail, since, ...flags }: LogOptions,
  signal: AbortSignal,
): Promise<AsyncIterable<LogLine> | undefined> {
  const query = { ...flags, timestamps: true, details: true, tail: tail ?? 'all', since: since ?? 0 };
  const request = { method: 'GET', path: `/containers/${Id}/logs`, query, abortSignal: signal } as const;
  const stream = await streamFrom(engine, request).catch(tolerate(...GONE));
  if (stream === undefined) return undefined;
  return Config.Tty ? terminalLines(stream) : framedLines(stream);
}

export async function* framedLines(output: AsyncIterable<Buffer>): AsyncGenerator<LogLine> {
  for await (const { stream, bytes } of frames(output)) yield lineOf(stream, bytes.toString('latin1'));
}

/** The engine's way to send two streams as one. Its own complaints come as a third, and are thrown. */
export async function* frames(
  stream: AsyncIterable<Buffer>,
): AsyncGenerator<{ stream: LogLine['stream']; bytes: Buffer }> {
  let rest = Buffer.alloc(0);
  for await (const data of stream) {
    rest = Buffer.concat([rest, data]);
    while (rest.length >= FRAME_HEADER_BYTES) {
      const end = FRAME_HEADER_BYTES + rest.readUInt32BE(4);
      if (rest.length < end) break;
      const name = FRAME_STREAMS[rest.readUInt8()];
      const bytes = rest.subarray(FRAME_HEADER_BYTES, end);
      rest = rest.subarray(end);
      if (name !== 'stdout' && name !== 'stderr') throw new Error(bytes.toString().trim());
      yield { stream: name, bytes };
    }
  }
  if (rest.length > 0) throw new Error('the engine broke off in the middle of a line');
}

/** With no frames, a message ends at a newline, or where its prefix comes again for the next piece of a long line. */
export async function* terminalLines(stream: AsyncIterable<Buffer>): AsyncGenerator<LogLine> {
  let rest = '';
  for await (const data of stream) {
    rest += data.toString('latin1');
    for (let prefix = PREFIX.exec(rest)?.[0]; prefix !== undefined; prefix = PREFIX.exec(rest)?.[0]) {
      const line = rest.slice(0, rest.indexOf('\n') + 1 || undefined);
      const nextPiece = line.indexOf(prefix, prefix.length);
      const message = nextPiece < 0 ? line : line.slice(0, nextPiece);
      const isWhole = nextPiece >= 0 || line.endsWith('\n');
      if (!isWhole && message.length <= LONGEST_MESSAGE + prefix.length) break;
      yield lineOf('stdout', message);
      rest = isWhole ? rest.slice(message.length) : prefix;
    }
  }
  if (rest !== '') yield lineOf('stdout', rest);
}

function lineOf(stream: LogLine['stream'], message: string): LogLine {
  const [prefix, time, attributes] = PREFIX.exec(message) ?? [];
  if (prefix === undefined || time === undefined || attributes === undefined)
    throw new Error(message.slice(0, 200).trim());
  return { stream, time: inUtc(time, message), attributes, bytes: message.slice(prefix.length) };
}

/** Some log drivers give the node's local time. */
function inUtc(time: string, message: string): string {
  if (LogTime.safeParse(time).success) return time;
  const [, seconds, nanos, offset] = /^(.{19})(\.\d{9})([+-]\d\d:\d\d)$/.exec(time) ?? [];
  // On a terminal's stream, the engine's own complaints come as bare text.
  if (nanos === undefined) throw new Error(message.slice(0, 200).trim());
  return `${new Date(`${seconds}${offset}`).toISOString().slice(0, 19)}${nanos}Z`;
}
