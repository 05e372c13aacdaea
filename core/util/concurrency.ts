// How a cluster on AWS shares out its account's quota of functions that run at once. Lambda reserves concurrency only
// above a quota of 100, so heartbeats are given room by bounding all else that can run for long.

/** What a new account may be given. */
const LOWEST_QUOTA = 10;

/** The least that Lambda lets a queue's consumer be held to. */
export const WORK_CONCURRENCY = 2;
/** One for each shard of the table's stream, taken as four for a new table. Lambda cannot be held to fewer. */
const STREAM_CONCURRENCY = 4;
const SWEEP_CONCURRENCY = 1;
const LEFT_FOR_HEARTBEATS = 1;

const SPOKEN_FOR = WORK_CONCURRENCY + STREAM_CONCURRENCY + SWEEP_CONCURRENCY + LEFT_FOR_HEARTBEATS;

/** The lowest quota at which even one long stream leaves heartbeats their room. */
export const NEEDED_QUOTA = SPOKEN_FOR + 1;

/** How many followed logs, event streams and commands may run at once. */
export function streamLimitAt(quota = LOWEST_QUOTA): number {
  return Math.max(1, Math.min(quota - SPOKEN_FOR, Math.floor(quota / 2)));
}
