import { FRAME_HEADER_BYTES, FRAME_STREAMS } from '../../core/protocol/logs.ts';
import type { LogEntry } from './subscription.ts';

export interface Format {
  timestamps: boolean;
  details: boolean;
  /** A terminal has one stream, which is sent with no frames. */
  isRaw: boolean;
}

export function contentTypeOf({ isRaw }: Format): string {
  return `application/vnd.docker.${isRaw ? 'raw' : 'multiplexed'}-stream`;
}

export function formatEntry(entry: LogEntry, format: Format): Buffer {
  const parts = [
    ...(format.timestamps ? [entry.time] : []),
    ...(format.details ? [detailsOf(entry)] : []),
    entry.bytes,
  ];
  return frame(entry.stream, Buffer.from(parts.join(' '), 'latin1'), format);
}

export function formatError(message: string, format: Format): Buffer {
  return frame('error', Buffer.from(`Error grabbing logs: ${message}\n`), format);
}

/** Sorted by key. A log driver's attribute cannot pass for one of the three that name the line's origin. */
function detailsOf({ attributes, origin }: LogEntry): string {
  const pairs = new Map(
    attributes.split(',').flatMap((pair) => (pair ? [[pair.split('=', 1)[0], pair] as const] : [])),
  );
  for (const [kind, id] of Object.entries({ node: origin.nodeId, service: origin.serviceId, task: origin.taskId })) {
    const key = `com.docker.swarm.${kind}.id`;
    pairs.set(key, `${key}=${id}`);
  }
  return [...pairs.keys()]
    .sort()
    .map((key) => pairs.get(key))
    .join(',');
}

function frame(stream: (typeof FRAME_STREAMS)[number], message: Buffer, { isRaw }: Format): Buffer {
  if (isRaw) return message;
  const header = Buffer.alloc(FRAME_HEADER_BYTES);
  header.writeUInt8(FRAME_STREAMS.indexOf(stream));
  header.writeUInt32BE(message.length, 4);
  return Buffer.concat([header, message]);
}
