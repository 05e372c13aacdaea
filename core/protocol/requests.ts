import { z } from 'zod';
import { count, text } from '../engine/scalars.ts';
import { Id } from '../util/ids.ts';

// The one way to ask something of a node. A request has a type, which gives its parameters and the items of its reply
// their meaning. Nothing here knows any type.

/** An agent with nothing to say sends an empty chunk this often, to show that it lives and to learn if it should. */
export const PULSE_MS = 5_000;

/** Of a chunk's items, as JSON. */
export const MAX_CHUNK_BYTES = 256 * 1024;

/** `POST /requests/ID/accept`. Only the first attempt is given the request, however often it asks. */
export const Acceptance = z.object({ attempt: Id });

/** The agent stops when this has passed with no further word. It is a span, so the two clocks need not agree. */
const Validity = z.object({ validForMs: count });

export const AcceptReply = Validity.extend({ request: z.object({ type: text, params: z.unknown() }).optional() });
export type AcceptReply = z.infer<typeof AcceptReply>;

export const MAX_ERROR_LENGTH = 1000;

const Content = z.object({
  items: z.array(z.unknown()),
  /** On the last chunk. */
  end: z.object({ error: text.max(MAX_ERROR_LENGTH).optional() }).optional(),
});
export type Content = z.infer<typeof Content>;

/** `POST /requests/ID/chunks`, numbered from 0 and one at a time. With no content, it only asks if there is room. */
export const Chunk = z.object({ number: count.max(2 ** 40), content: Content.optional() });
export type Chunk = z.infer<typeof Chunk>;

/** With no room, the chunk was not kept: the reader is behind, or has gone. */
export const ChunkReply = Validity.extend({ hasRoom: z.boolean() });
export type ChunkReply = z.infer<typeof ChunkReply>;
