import type { MiddlewareHandler } from 'hono';
import { LRUCache } from 'lru-cache';
import { NODE_REMOVED } from '../../core/protocol/agent.ts';
import type { Clock } from '../../core/util/clock.ts';
import { type Action, isForAgents, type Principal } from '../http/action.ts';
import { addressOf } from '../http/address.ts';
import { ApiError } from '../http/errors.ts';
import type { Call, Guarded } from '../http/route.ts';

interface Rate {
  perSecond: number;
  /** How many may come at once after a quiet time. */
  burst: number;
}

/** A waiting CLI makes 15 calls a second. */
export const TOKEN_RATE: Rate = { perSecond: 500, burst: 5000 };
export const FAILED_LOGIN_RATE: Rate = { perSecond: 1, burst: 60 };
const MOST_CALLERS = 10_000;

/** A leaky bucket for each of the latest callers, in this process's memory. */
export class Buckets {
  readonly #emptyAt = new LRUCache<string, number>({ max: MOST_CALLERS });

  constructor(
    private readonly rate: Rate,
    private readonly clock: Clock,
  ) {}

  /** Counts a call and gives 0, or gives the seconds until there is room for one. */
  take(caller: string): number {
    const now = this.clock.now();
    const callMs = 1000 / this.rate.perSecond;
    const fullMs = this.rate.burst * callMs;
    // No more than full, in case the clock was set back.
    const levelMs = Math.min(fullMs, Math.max(0, (this.#emptyAt.get(caller) ?? now) - now));
    const excessMs = levelMs + callMs - fullMs;
    this.#emptyAt.set(caller, now + levelMs + (excessMs > 0 ? 0 : callMs));
    return Math.max(0, Math.ceil(excessMs / 1000));
  }
}

type Guard = MiddlewareHandler<Guarded>;

/** Gives what wraps each route's guard. That decides first, so a stranger's failures cannot lock out a valid credential. */
export function rateLimits(clock: Clock): (action: Action, guard: Guard) => Guard {
  const tokens = new Buckets(TOKEN_RATE, clock);
  const addresses = new Buckets(FAILED_LOGIN_RATE, clock);

  function countCall(c: Call): void {
    const caller = callerName(c.get('principal'));
    if (caller === undefined) return;
    refuseFor(c, tokens.take(caller), `${caller} is making over ${TOKEN_RATE.perSecond} calls a second; slow down`);
  }

  function countFailedLogin(c: Call, { message }: ApiError): void {
    const address = addressOf(c);
    if (address) refuseFor(c, addresses.take(address), `too many failed logins from ${address}; ${message}`);
  }

  return (action, guard) => async (c, next) => {
    try {
      return await guard(c, () => {
        if (!isForAgents(action)) countCall(c);
        return next();
      });
    } catch (error) {
      // A removed node must hear that it was removed.
      if (error instanceof ApiError && error.status === 401 && error.code !== NODE_REMOVED) countFailedLogin(c, error);
      throw error;
    }
  };
}

function callerName(principal: Principal): string | undefined {
  if (principal.kind === 'operator') return `token ${principal.name}`;
  return principal.kind === 'node' ? `the socket of node ${principal.id}` : undefined;
}

function refuseFor(c: Call, seconds: number, message: string): void {
  if (seconds === 0) return;
  c.header('Retry-After', String(seconds));
  throw new ApiError(429, message);
}
