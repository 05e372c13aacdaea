import type { Outcome } from '../../core/protocol/releases.ts';
import { MAX_NAME_LENGTH } from '../secrets/check.ts';
import type { Service } from '../services/records.ts';
import { stackOf } from '../services/stack.ts';
import type { StackLock, StackRecord, StoredRelease } from './records.ts';

const KEPT_RELEASES = 10;

export function liveLock(stack: StackRecord | undefined, now: number): StackLock | undefined {
  return stack?.lock && stack.lock.until > now ? stack.lock : undefined;
}

/** The stack is read first, so a release that it does not count yet has only just begun. */
export function outcomeOf({ outcome, number }: StoredRelease, stack: StackRecord, now: number): Outcome {
  const isAttended = number > stack.lastRelease || liveLock(stack, now)?.release === number;
  return outcome === 'deploying' && !isAttended ? 'interrupted' : outcome;
}

/** The numbers of those to let go, of a history that is given oldest first. */
export function surplusOf(history: Pick<StoredRelease, 'number' | 'outcome'>[]): number[] {
  const lastSuccess = history.findLast(({ outcome }) => outcome === 'succeeded');
  return history.slice(0, -KEPT_RELEASES).flatMap((release) => (release === lastSuccess ? [] : release.number));
}

export function versionName(name: string, version: number): string {
  const suffix = `.v${version}`;
  return name.slice(0, MAX_NAME_LENGTH - suffix.length) + suffix;
}

export function hasServices(stack: string, all: Service[]): boolean {
  return all.some((service) => !service.removed && stackOf(service) === stack);
}
