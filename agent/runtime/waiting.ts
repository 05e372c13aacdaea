import { setMaxListeners } from 'node:events';
import type { Clock } from '../../core/util/clock.ts';

/** A controller whose signal many operations wait on at once. */
export function sharedAbort(): AbortController {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  return controller;
}

/** Stops waiting when the signal aborts. The work itself goes on. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener('abort', abort, { once: true });
    work.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort));
  });
}

export class Timeout extends Error {
  constructor(ms: number) {
    super(`no answer within ${ms / 1000} s`);
  }
}

/** Gives the work a signal that aborts with `signal` or after the time, and gives up on it at that moment. */
export async function withTimeout<T>(
  clock: Clock,
  timeoutMs: number,
  signal: AbortSignal,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  signal.throwIfAborted();
  const call = new AbortController();
  const abort = (): void => call.abort(signal.reason);
  signal.addEventListener('abort', abort);
  const cancel = clock.after(timeoutMs, () => call.abort(new Timeout(timeoutMs)));
  try {
    return await unlessAborted(work(call.signal), call.signal);
  } finally {
    cancel();
    signal.removeEventListener('abort', abort);
  }
}

/** A promise and the function that fulfils it. */
export class Latch {
  open: () => void = () => {};
  readonly opened = new Promise<void>((resolve) => {
    this.open = resolve;
  });
}
