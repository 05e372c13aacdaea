import { streamLimitAt } from '../../core/util/concurrency.ts';
import type { Context } from '../runtime/context.ts';
import { partition } from '../store/partition.ts';
import { Conflict, retrying, type Stored } from '../store/store.ts';
import { ApiError } from './errors.ts';

// Where each stream holds one of a few functions, and nothing says that its client has left, a long stream needs one
// of a limited number of places. The auxiliary table has a record for each place that is taken.

/** A follower may lose its place to a newer stream, since its client can ask again. A command cannot be run again. */
export type StreamKind = 'follower' | 'command';

interface Holder {
  kind: StreamKind;
  since: number;
  /** Frees the place of a function that died. */
  until: number;
}

/** Keeps a burst of streams from taking over faster than those that they replace can end. */
const SAFE_FOR_MS = 30_000;

const places = partition<Holder>('stream-places');

export interface Place {
  isLost(): Promise<boolean>;
  /** Never rejects. */
  leave(): Promise<void>;
}

/** A free place, or else that of the oldest follower, which is the likeliest to have been abandoned. */
function choosePlace(holders: (Holder | undefined)[], now: number): number | undefined {
  const free = holders.findIndex((holder) => !holder || holder.until <= now);
  if (free !== -1) return free;
  const ages = holders.map((holder) => (holder?.kind === 'follower' ? now - holder.since : 0));
  const oldest = Math.max(...ages);
  return oldest >= SAFE_FOR_MS ? ages.indexOf(oldest) : undefined;
}

/** Undefined where streams are not limited. */
export async function takePlace(context: Context, kind: StreamKind): Promise<Place | undefined> {
  if (!context.concurrencyQuota) return undefined;
  const limit = await streamLimit(context);
  return placeOf(context, await retrying(context, () => take(context, kind, limit)));
}

export async function streamLimit(context: Context): Promise<number> {
  const quota = await context.concurrencyQuota?.().catch((err: unknown) => {
    context.log.warn({ err }, 'could not read the quota of concurrency, so the lowest is assumed');
    return undefined;
  });
  return streamLimitAt(quota);
}

async function take({ auxiliary, clock, settings }: Context, kind: StreamKind, limit: number): Promise<Stored<Holder>> {
  const taken = new Map((await auxiliary.list(places)).map((stored) => [stored.ref.sk, stored]));
  const now = clock.now();
  const holders = Array.from({ length: limit }, (_, index) => taken.get(String(index))?.value);
  const index = choosePlace(holders, now);
  if (index === undefined) {
    throw new ApiError(
      429,
      `this cluster serves ${limit} followed logs, event streams and commands at once, to leave room for heartbeats, ` +
        `and all are in use; try again in ${SAFE_FOR_MS / 1000} s or when a command has ended, or raise Lambda's ` +
        '"Concurrent executions" in the Service Quotas of the AWS account',
    );
  }
  const holder = { kind, since: now, until: now + (settings.maxStreamMs ?? Number.MAX_SAFE_INTEGER) };
  return auxiliary.write((commit) => commit.save(places.at(String(index)), taken.get(String(index)), holder));
}

function placeOf({ auxiliary, log }: Context, held: Stored<Holder>): Place {
  return {
    isLost: async () => (await auxiliary.get(held.ref))?.rev !== held.rev,
    leave: () =>
      auxiliary
        .write((commit) => commit.delete(held))
        .catch((err: unknown) => {
          if (!(err instanceof Conflict)) log.warn({ err }, "could not free a stream's place, which will expire");
        }),
  };
}
