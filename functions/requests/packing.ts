import { deflateRawSync, inflateRawSync } from 'node:zlib';
import type { Context } from '../runtime/context.ts';

// A command, and what a container prints, may hold anything, so the table never has either in the clear.

/** A write is billed and throttled by its size, and output shrinks well. */
export const deflated = (value: unknown): Buffer => deflateRawSync(JSON.stringify(value ?? null));

/** `write` stores the packed value, and must be safe to repeat. */
export function storePacked(
  { keys }: Context,
  requestId: string,
  value: unknown,
  write: (packed: string) => Promise<unknown>,
): Promise<void> {
  return keys.sealing({ kind: 'requests' }, (seal) => write(seal(requestId, deflated(value))));
}

export async function unpack<T>({ keys }: Context, requestId: string, packed: string): Promise<T> {
  const data = await keys.unseal({ kind: 'requests' }, requestId, packed);
  if (!data) throw new Error(`cannot decrypt a part of request ${requestId}; if Starling was just upgraded, ask again`);
  return JSON.parse(inflateRawSync(data).toString());
}
