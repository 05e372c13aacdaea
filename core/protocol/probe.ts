import { z } from 'zod';
import { Id } from '../util/ids.ts';
import { QueueAccess } from './agent.ts';

// A probe is how `starling doctor` tries the stream, the timers and a node's queue, with no node. Its record starts a
// chain of timers, and each hop of the chain puts a message on a queue of the probe's own, with its number as `version`.

export const PROBES = '/starling/probes';

/** More than the 16 or so after which Lambda ends what it takes for a loop. */
export const LAST_HOP = 20;

/** Answers 200 with no body, as `service rm` and the updates do. */
export const EMPTY_PROBE = `${PROBES}/empty`;

export const QUOTA_PROBE = `${PROBES}/quota`;
export const Quota = z.object({ concurrency: z.int(), streams: z.int() });
export type Quota = z.infer<typeof Quota>;

export const Probe = z.object({ id: Id, queue: QueueAccess });
export type Probe = z.infer<typeof Probe>;
