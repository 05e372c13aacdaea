import type { Clock } from '../../core/util/clock.ts';
import type { Random } from '../../core/util/ids.ts';
import type { Logger } from '../../core/util/log.ts';
import type { Queues } from '../queues/queues.ts';
import type { Store } from '../store/store.ts';
import type { WritePause } from './pause.ts';
import type { Sealer } from './sealer.ts';

export interface Settings {
  /** Shown by `docker info`. Nothing decides by it. */
  backend: 'embedded' | 'aws';
  /** What tokens say to trust: the digest of the cluster's own authority, or undefined for the system's roots. */
  pin: string | undefined;
  /** How long a reply may stream, where a function has a time limit and is not told that its client has left. */
  maxStreamMs?: number;
}

/**
 * What every route and controller can reach. A feature extends it with its own caches, and with what it must ask of a
 * higher feature. It holds no state: any process can carry on from any other.
 */
export interface Context {
  /** The state table, whose changes wake controllers. */
  store: Store;
  /** The table with no stream, for what is written often or must stay off the stream. */
  auxiliary: Store;
  queues: Queues;
  pause: WritePause;
  keys: Sealer;
  clock: Clock;
  random: Random;
  log: Logger;
  settings: Settings;
  /** How many functions may run at once, where a stream holds one for as long as it lasts. */
  concurrencyQuota?(): Promise<number>;
}
