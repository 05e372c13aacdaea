import { once } from 'node:events';
import { BadSubscription, subscriptionOf } from '../../core/protocol/events/subscription.ts';
import { textLines } from '../../platform/json-lines.ts';
import { NotAManager } from './cluster-api.ts';
import { CannotBePolled } from './event-feed.ts';
import { streamedEvents } from './event-stream.ts';
import type { Exchange } from './exchange.ts';
import { relay, sendHead } from './replies.ts';

/** The engine's events and the cluster's, a line at a time as they come. */
export async function mergeEvents(exchange: Exchange): Promise<void> {
  const { response, query } = exchange;
  const local = await exchange.openEngine();
  if (local.statusCode !== 200 || isEngineOnly(query)) return relay(response, local);
  sendHead(response, local);
  // Engine 29 offers this format, in which each record begins with a separator.
  const separator = local.headers['content-type'] === 'application/json-seq' ? '\x1e' : '';
  const sides = [
    copy(exchange, textLines(local), (line) => `${line}\n`),
    copy(exchange, clusterEvents(exchange), (line) => separator + line),
  ];
  // With no `until`, the end of the engine's stream is the engine's own end, which the client must see.
  await (query.get('until') ? Promise.all(sides) : Promise.race([sides[0], Promise.all(sides)]));
  response.end();
}

function isEngineOnly(query: URLSearchParams): boolean {
  try {
    return subscriptionOf(query, 0).isEngineOnly;
  } catch (error) {
    // The engine took this query, so it is of a kind that only the engine's events can match.
    if (error instanceof BadSubscription) return true;
    throw error;
  }
}

/** Throws when the node is demoted meanwhile, and gives nothing on a node that already was. */
async function* clusterEvents(exchange: Exchange): AsyncGenerator<string> {
  const { events, query, scope } = exchange;
  let wasOpen = false;
  try {
    yield* events.watch(query, scope.signal, () => {
      wasOpen = true;
    });
  } catch (error) {
    if (wasOpen) throw error;
    if (error instanceof CannotBePolled) yield* streamedEvents(exchange);
    else if (!(error instanceof NotAManager)) throw error;
  }
}

async function copy(exchange: Exchange, lines: AsyncIterable<string>, frame: (line: string) => string): Promise<void> {
  const { response, scope } = exchange;
  for await (const line of lines) {
    if (response.writableEnded) return;
    if (!response.write(frame(line))) await once(response, 'drain', { signal: scope.signal });
  }
}
