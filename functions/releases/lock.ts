import { LEASE_MS, STACK_LOCKED } from '../../core/protocol/releases.ts';
import { ApiError } from '../http/errors.ts';
import type { Commit } from '../store/store.ts';
import type { ReleasesContext } from './context.ts';
import { liveLock } from './decide.ts';
import { dropRelease, ended, isDeployed } from './history.ts';
import { releasesOf, type StackRecord, stacks } from './records.ts';
import { countStacks, type Holder, readCounted, requireLock } from './stack-record.ts';

// Each of these is one commit, and the caller repeats it on a conflict.

export async function takeLock(context: ReleasesContext, holder: Holder, token: string): Promise<void> {
  const { store, clock } = context;
  const name = holder.stack;
  const stored = await store.get(stacks.at(name));
  if (stored?.value.lock?.id === holder.lockId) return renewLock(context, holder);
  const rival = liveLock(stored?.value, clock.now());
  if (rival) {
    const message =
      `${rival.token} has been deploying stack ${name} since ${new Date(rival.since).toISOString()}; wait for it to ` +
      `end. If that deploy was killed, the stack is free within ${LEASE_MS / 1000} s`;
    throw new ApiError(409, message, STACK_LOCKED);
  }

  const commit = store.begin();
  if (!stored) await countStacks(context, commit, 1);
  const lastRelease = stored ? await takeOver(context, commit, stored.value) : 0;
  const since = clock.now();
  const lock = { id: holder.lockId, token, since, until: since + LEASE_MS };
  commit.save(stacks.at(name), stored, { name, lastRelease, lock });
  await commit.apply();
}

/** Gives the number to count on from. A deploy can follow `docker stack rm` faster than the controller does. */
async function takeOver(context: ReleasesContext, commit: Commit, stack: StackRecord): Promise<number> {
  const { store } = context;
  if (await isDeployed(context, stack.name)) {
    await interrupt(context, commit, stack);
    return stack.lastRelease;
  }
  for (const release of await store.list(releasesOf(stack.name))) dropRelease(commit, release);
  return 0;
}

export async function renewLock(context: ReleasesContext, holder: Holder): Promise<void> {
  const { renew } = await requireLock(context, holder);
  await context.store.write((commit) => renew(commit));
}

export async function releaseLock(context: ReleasesContext, { stack, lockId }: Holder): Promise<void> {
  const stored = await context.store.get(stacks.at(stack));
  if (stored?.value.lock?.id !== lockId) return;
  const commit = context.store.begin();
  await interrupt(context, commit, stored.value);
  commit.update(stored, { ...stored.value, lock: undefined });
  await commit.apply();
}

/** Ends the release that the lock's holder has left unfinished, if there is one. */
async function interrupt(context: ReleasesContext, commit: Commit, { name, lock }: StackRecord): Promise<void> {
  if (lock?.release === undefined) return;
  const release = await readCounted(context, name, lock.release);
  if (release.value.outcome !== 'deploying') return;
  commit.update(release, await ended(context, release.value, { Outcome: 'interrupted' }));
}
