import { sleep } from '../../core/util/clock.ts';
import { textLines } from '../../platform/json-lines.ts';
import { retryDelay } from '../../platform/retry.ts';
import { Refusal } from '../control-plane/client.ts';
import { logFailure } from '../runtime/scope.ts';
import { NotAManager } from './cluster-api.ts';
import type { Exchange } from './exchange.ts';
import { collect } from './replies.ts';

const REOPEN_AFTER_MS = 250;

/** How far the cluster's events have been passed on. Several may share a moment, so a stream resumes at the last. */
class Bookmark {
  #nanos: bigint | undefined;
  readonly #linesAtThatMoment = new Set<string>();

  /** Says whether the event is new. */
  advance(line: string): boolean {
    if (this.#linesAtThatMoment.has(line)) return false;
    // The number is too large for JSON.parse to keep exact.
    const nanos = BigInt(/"timeNano":(\d+)/.exec(line)?.[1] ?? 0);
    if (nanos > (this.#nanos ?? 0n)) {
      this.#nanos = nanos;
      this.#linesAtThatMoment.clear();
    }
    this.#linesAtThatMoment.add(line);
    return true;
  }

  get since(): string | undefined {
    return this.#nanos?.toString().replace(/(?=\d{9}$)/, '.');
  }
}

/**
 * For a control plane too old to be polled. A function's stream lasts only so long, and a control plane may be away,
 * so this takes up where it left off.
 */
export async function* streamedEvents(exchange: Exchange): AsyncGenerator<string> {
  const { cluster, scope } = exchange;
  const { clock, random, log, signal } = scope;
  const query = new URLSearchParams(exchange.query);
  const start = query.get('since') || (clock.now() / 1000).toFixed(3);
  const bookmark = new Bookmark();
  for (let failures = 0; !signal.aborted; ) {
    try {
      const message = await cluster.open({ method: 'GET', path: `/events?${query}` }, signal);
      if (message.statusCode !== 200)
        throw new Refusal(message.statusCode ?? 0, (await collect(message)).body.toString());
      failures = 0;
      for await (const line of textLines(message)) if (bookmark.advance(line)) yield `${line}\n`;
      if (query.get('until')) return;
    } catch (error) {
      if (error instanceof NotAManager || query.get('until') || signal.aborted) throw error;
      logFailure(log, failures++, error, "follow the cluster's events");
    }
    query.set('since', bookmark.since ?? start);
    await sleep(clock, Math.max(REOPEN_AFTER_MS, retryDelay(failures, random)), signal);
  }
}
