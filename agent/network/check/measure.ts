import { isDefined, unique } from '../../../core/util/collections.ts';
import type { Scope } from '../../runtime/scope.ts';
import { sharedAbort } from '../../runtime/waiting.ts';
import type { Ends, Prober } from '../prober.ts';

/** After a burst of six, a kernel refuses one UDP packet a second for each sender. So each try outlasts that. */
const WAIT_MS = 1_100;
const TRIES = 3;
const TIMINGS = 5;
/** Every IPv4 link carries this much. */
const LEAST_MTU = 68;
const SIZES_AT_ONCE = 16;

/** How long a peer has had to answer when it is given up. */
export const PATIENCE_MS = TRIES * WAIT_MS;

export interface Measure {
  roundTripMs: number;
  mtu: number | undefined;
}

/** Nothing, if the peer does not answer. */
export async function measure(scope: Scope, prober: Prober, ends: Ends, mtu: number): Promise<Measure | undefined> {
  const time = (): Promise<number | undefined> => briefly(scope, (signal) => prober.time(ends, signal));
  const largestOf = (sizes: number[]): Promise<number | undefined> =>
    briefly(scope, async (signal) => {
      const crossed = await Promise.all(sizes.map((bytes) => prober.carries(ends, bytes, signal)));
      return sizes[crossed.indexOf(true)];
    });

  // The first may have waited for ARP or a handshake, so the least of several counts.
  let roundTripMs = await untilAnswered(time);
  if (roundTripMs === undefined) return undefined;
  for (let timing = 1; timing < TIMINGS; timing++) {
    const next = await time();
    if (next === undefined) break;
    roundTripMs = Math.min(roundTripMs, next);
  }
  return { roundTripMs, mtu: (await untilAnswered(() => largestOf([mtu]))) ?? (await searchBelow(mtu, largestOf)) };
}

/** Each round sends the largest first, so that it gets the one answer that the peer may have to spare. */
async function searchBelow(
  tooLarge: number,
  largestOf: (sizes: number[]) => Promise<number | undefined>,
): Promise<number | undefined> {
  let [crossed, lost] = [LEAST_MTU - 1, tooLarge];
  while (lost - crossed > 1) {
    const sizes = sizesBetween(crossed, lost);
    crossed = (await largestOf(sizes)) ?? crossed;
    lost = sizes.findLast((bytes) => bytes > crossed) ?? lost;
  }
  return crossed < LEAST_MTU ? undefined : crossed;
}

/** Evenly spread, falling, and without the two ends. */
function sizesBetween(low: number, high: number): number[] {
  const step = (high - low - 1) / SIZES_AT_ONCE;
  return unique(Array.from({ length: SIZES_AT_ONCE }, (_, at) => high - 1 - Math.floor(at * step)));
}

async function untilAnswered(probe: () => Promise<number | undefined>): Promise<number | undefined> {
  for (let tries = 0; tries < TRIES; tries++) {
    const answer = await probe();
    if (isDefined(answer)) return answer;
  }
  return undefined;
}

async function briefly<T>({ clock, signal }: Scope, probe: (signal: AbortSignal) => Promise<T>): Promise<T> {
  signal.throwIfAborted();
  const waiting = sharedAbort();
  const cancel = clock.after(WAIT_MS, () => waiting.abort());
  try {
    return await probe(waiting.signal);
  } finally {
    cancel();
    waiting.abort();
  }
}
