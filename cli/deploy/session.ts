import { z } from 'zod';
import type { Clock } from '../../core/util/clock.ts';
import type { Random } from '../../core/util/ids.ts';
import { isTransientStatus, retry } from '../../platform/retry.ts';
import { Refusal, type Route, Unreachable } from '../client/cluster.ts';
import type { ProblemWithLog } from '../diagnosis/text.ts';
import type { Standing } from './judge.ts';

const OUTAGE_MS = 60_000;
const LONGEST_RETRY_MS = 2000;

/** For a call whose reply says nothing. */
export const Ignored = z.unknown();

export interface Api {
  call<T>(route: Route, reply: z.ZodType<T>): Promise<T>;
  lastLines(taskId: string): Promise<Pick<ProblemWithLog, 'Log' | 'LogError'>>;
}

export interface Reporter {
  say(text: string): void;
  warn(text: string): void;
  /** Where every service stands, at each look. */
  show(standings: Standing[]): void;
}

/** All that a deploy of one stack reaches the world through, so that it can be simulated. */
export interface Session {
  name: string;
  api: Api;
  reporter: Reporter;
  clock: Clock;
  random: Random;
  /** Aborts when the deploy must stop, with an error that says why. */
  signal: AbortSignal;
}

export const stackPath = (name: string): string => `/starling/stacks/${encodeURIComponent(name)}`;

export const isRefusal = (error: unknown, status: number): error is Refusal =>
  error instanceof Refusal && error.status === status;

export const isTransient = (error: unknown): boolean =>
  error instanceof Unreachable || (error instanceof Refusal && isTransientStatus(error.status));

export type Patience = Pick<Session, 'clock' | 'random' | 'signal'> & { reporter: Pick<Reporter, 'warn'> };

/** Rides out an outage, for work that is safe to repeat. */
export function persist<T>(session: Patience, work: () => Promise<T>, forMs = OUTAGE_MS): Promise<T> {
  return retry(session, work, {
    forMs,
    longestDelayMs: LONGEST_RETRY_MS,
    shouldRetry: isTransient,
    onRetry(error, failures) {
      if (failures === 1) session.reporter.warn(`${error.message} Trying again.`);
    },
  });
}

export const ask = <T>(session: Session, route: Route, reply: z.ZodType<T>): Promise<T> =>
  persist(session, () => session.api.call(route, reply));
