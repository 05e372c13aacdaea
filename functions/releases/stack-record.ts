import { LEASE_MS, LOCK_LOST } from '../../core/protocol/releases.ts';
import { ApiError } from '../http/errors.ts';
import { type Commit, Conflict, type Stored } from '../store/store.ts';
import type { ReleasesContext } from './context.ts';
import { releaseKey, type StackLock, type StackRecord, type StoredRelease, stacks } from './records.ts';

/** Who says that they hold which stack's lock. */
export interface Holder {
  stack: string;
  lockId: string;
}

interface Held {
  stored: Stored<StackRecord>;
  lock: StackLock;
  /** Makes the commit depend on the lock, and extends it, so that nobody else acts on half of that commit. */
  renew(commit: Commit, begunRelease?: number): void;
}

export async function requireLock({ store, clock }: ReleasesContext, { stack, lockId }: Holder): Promise<Held> {
  const stored = await store.get(stacks.at(stack));
  const lock = stored?.value.lock;
  if (!stored || lock?.id !== lockId) {
    throw new ApiError(409, `this deploy no longer holds the lock of stack ${stack}; run it again`, LOCK_LOST);
  }
  const renew = (commit: Commit, release = lock.release): void => {
    const lastRelease = release ?? stored.value.lastRelease;
    commit.update(stored, { ...stored.value, lastRelease, lock: { ...lock, release, until: clock.now() + LEASE_MS } });
  };
  return { stored, lock, renew };
}

/** The lock, and the release that was begun under it. */
export async function requireRelease(
  context: ReleasesContext,
  holder: Holder,
): Promise<Held & { release: Stored<StoredRelease> }> {
  const held = await requireLock(context, holder);
  if (held.lock.release === undefined) throw new ApiError(409, 'this deploy has no release; begin one first');
  return { ...held, release: await readCounted(context, holder.stack, held.lock.release) };
}

/** For a release that the stack's record names. */
export async function readCounted(
  { store }: ReleasesContext,
  stack: string,
  number: number,
): Promise<Stored<StoredRelease>> {
  const release = await store.get(releaseKey(stack, number));
  if (!release) throw new Conflict(`release ${number} of stack ${stack} is being added or removed`);
  return release;
}

/** Call it in the commit that creates or deletes a stack's record. */
export async function countStacks({ cluster }: ReleasesContext, commit: Commit, change: 1 | -1): Promise<void> {
  const stored = await cluster.read();
  const count = (stored.value.stacks ?? 0) + change;
  commit.update(stored, { ...stored.value, stacks: count > 0 ? count : undefined });
}
