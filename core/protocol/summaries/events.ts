import type { ClusterEvent } from '../events/event.ts';

export interface EventRow {
  /** Tells it from every other. */
  Key: string;
  Time: string;
  Type: string;
  Action: ClusterEvent['action'];
  ID: string;
  Attributes: Record<string, string>;
}

/** `GET /starling/summaries/events`, with `type`, `search`, `limit` and `cursor`. Tasks' events need `type=task`. */
export interface LatestEvents {
  /** Newest first. */
  Events: EventRow[];
  /** How far back it looked. */
  Since: string;
  /** Given back, it keeps the next call from reading again what this one did. */
  Cursor: number;
  /** It looked back as far as the cursor, so the older events are those of the reply that gave it. Some may repeat. */
  Continues: boolean;
}
