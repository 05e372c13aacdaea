import { unpack } from '../../core/protocol/events/batch.ts';
import { lineOf } from '../../core/protocol/events/event.ts';
import { EVENT_POLL, EventPage, type EventPoll } from '../../core/protocol/events/poll.ts';
import { onceEach, SETTLE_MS, subscriptionOf } from '../../core/protocol/events/subscription.ts';
import { sleep } from '../../core/util/clock.ts';
import { Refusal } from '../control-plane/client.ts';
import { insist, type Scope } from '../runtime/scope.ts';
import { unlessAborted } from '../runtime/waiting.ts';
import { type ClusterApi, NotAManager } from './cluster-api.ts';
import { jsonOf } from './replies.ts';

export const POLL_EVERY_MS = 2_000;
/** A watcher's first poll looks back this much further, as the node's clock may be ahead of the server's. */
const CLOCK_SLACK_MS = 60_000;
/** How long a watcher whose `until` has passed waits for a control plane that is away. */
const PATIENCE_MS = 10_000;

export class CannotBePolled extends Error {}

/**
 * The cluster's events, for all of a node's watchers. Each keeps its own place, and those that have caught up share the
 * next poll. So nothing is held for a slow one, and nothing is asked while there is none.
 */
export class EventFeed {
  readonly #scope: Scope;
  readonly #cluster: Pick<ClusterApi, 'fetch'>;
  #next: { poll: { after: string; withTasks: boolean }; page: Promise<EventPage> } | undefined;

  constructor(scope: Scope, cluster: Pick<ClusterApi, 'fetch'>) {
    this.#scope = scope;
    this.#cluster = cluster;
  }

  /** The lines for a query of `GET /events`. The first time that the control plane answers, it calls `onOpen`. */
  async *watch(query: URLSearchParams, signal: AbortSignal, onOpen: () => void): AsyncGenerator<string> {
    const { clock } = this.#scope;
    const openedAt = clock.now();
    const { since, until, withTasks, wants } = subscriptionOf(query, openedAt);
    const shouldRetry = (error: Error): boolean =>
      !(error instanceof NotAManager || error instanceof CannotBePolled) &&
      clock.now() < Math.max(until, openedAt) + PATIENCE_MS;
    const patiently = (ask: () => Promise<EventPage>): Promise<EventPage> =>
      insist({ ...this.#scope, signal }, "follow the cluster's events", () => unlessAborted(ask(), signal), {
        shouldRetry,
      });
    const alone = (from: EventPoll): Promise<EventPage> =>
      patiently(() => this.#poll({ ...from, withTasks, ...(Number.isFinite(until) && { until }) }));

    let page = await alone({ since: Math.max(0, since - CLOCK_SLACK_MS) });
    onOpen();
    // Events are dated by the server's clock, so "from now on" must be too.
    const oldest = subscriptionOf(query, page.now - (clock.now() - openedAt)).since;
    const isNew = onceEach();
    for (let place = ''; ; ) {
      const { now, resume } = page;
      for (;;) {
        for (const { key, batch } of page.batches) {
          if (key <= place) continue;
          place = key;
          yield* unpack(batch)
            .filter((e) => e.at >= oldest && e.at <= until && wants(e) && isNew(e))
            .map(lineOf);
        }
        if (!page.hasMore) break;
        page = await alone({ after: place });
      }
      if (now >= until + SETTLE_MS) return;
      place = resume;
      page = await patiently(() => this.#share(resume, withTasks));
    }
  }

  /** Widens the next poll to take in what this watcher needs. */
  #share(after: string, withTasks: boolean): Promise<EventPage> {
    const { clock, signal } = this.#scope;
    if (this.#next === undefined) {
      const poll = { after, withTasks };
      const page = sleep(clock, POLL_EVERY_MS, signal).then(() => {
        this.#next = undefined;
        return this.#poll(poll);
      });
      this.#next = { poll, page };
    }
    const { poll, page } = this.#next;
    if (after < poll.after) poll.after = after;
    poll.withTasks ||= withTasks;
    return page;
  }

  async #poll(poll: EventPoll): Promise<EventPage> {
    const query = new URLSearchParams(
      Object.entries(poll).map(([name, value]): [string, string] => [name, `${value}`]),
    );
    const reply = await this.#cluster.fetch({ method: 'GET', path: `${EVENT_POLL}?${query}` });
    if (reply.status === 404) throw new CannotBePolled();
    if (reply.status !== 200) throw new Refusal(reply.status, reply.body.toString());
    return EventPage.parse(jsonOf(reply));
  }
}
