import type { QueuedMessage } from '../../core/protocol/agent.ts';
import type { Work } from './queues.ts';
import { MAX_MESSAGE_BYTES } from './queues.ts';

// What the queues of both backends have in common.

/** The longest delay that SQS offers. */
const LONGEST_DELAY_MS = 900_000;

export const waitFor = (delayMs: number): number => Math.min(Math.max(0, delayMs), LONGEST_DELAY_MS);

/** The same for equal work, in whatever order its fields were set. */
export const timerKey = (work: Work): string =>
  JSON.stringify(Object.entries(work).sort(([a], [b]) => (a < b ? -1 : 1)));

/** The longest session that STS gives to a role assumed by another role, as a function's is. */
export const ACCESS_MS = 3_600_000;

/** How long a message that was received but not deleted holds up those behind it. */
export const VISIBILITY_MS = 10_000;

/** All that a node may do, and to its own queue alone. Deleting covers batches too. */
export const NODE_ACTIONS = ['sqs:ReceiveMessage', 'sqs:DeleteMessage'];

export function bodyOf(message: QueuedMessage): string {
  const json = JSON.stringify(message);
  const bytes = Buffer.byteLength(json);
  if (bytes > MAX_MESSAGE_BYTES) {
    throw new RangeError(`a message to a node holds at most ${MAX_MESSAGE_BYTES} bytes, not ${bytes}: send a resync`);
  }
  // SQS refuses U+FFFE and U+FFFF, and its emulators all above them too. Even tripled, the body fits in 1 MiB.
  return json.replace(/[\ud800-\udfff\ufffe\uffff]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16)}`);
}
