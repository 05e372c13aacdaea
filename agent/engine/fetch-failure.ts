import { retry } from '../../platform/retry.ts';
import type { Scope } from '../runtime/scope.ts';
import type { EngineRefusal } from './engine.ts';

const RETRY_FOR_MS = 30_000;

// The engine passes a registry's errors on as text, mostly under status 500.
const DENIED = /unauthorized|denied|forbidden|no basic auth credentials|authentication required|authorization failed/i;
const LASTING =
  /not found|manifest unknown|name unknown|no matching manifest|invalid reference|unsupported|x509|HTTP response to HTTPS|no space left/i;

const DENIED_STATUSES = [401, 403];

/** An image or a plugin could not be had, though the engine was there to ask. */
export class FetchFailure extends Error {
  readonly kind: 'denied' | 'lasting' | 'passing';

  constructor(message: string, kind?: FetchFailure['kind']) {
    super(message);
    this.kind = kind ?? (DENIED.test(message) ? 'denied' : LASTING.test(message) ? 'lasting' : 'passing');
  }

  /** The containerd image store gives a denial in the registry's own words, which may be any, and in the status. */
  static of({ status, message }: EngineRefusal): FetchFailure {
    return new FetchFailure(message, DENIED_STATUSES.includes(status) ? 'denied' : undefined);
  }
}

/** The time counts from the first failure, so that a long pull that breaks near its end is also tried again. */
export function retryFetch<T>(scope: Scope, signal: AbortSignal, attempt: () => Promise<T>): Promise<T> {
  const shouldRetry = (error: Error): boolean => error instanceof FetchFailure && error.kind === 'passing';
  return retry({ ...scope, signal }, attempt, { shouldRetry, forMs: RETRY_FOR_MS });
}
