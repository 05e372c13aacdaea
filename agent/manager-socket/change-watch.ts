import { EVENT_POLL, EventPage } from '../../core/protocol/events/poll.ts';
import type { Clock } from '../../core/util/clock.ts';
import { FRESH_FOR_MS, KEPT_FOR_MS } from './read-cache.ts';
import { jsonOf, type Reply } from './replies.ts';

const NAME = String.raw`\w[\w.-]*`;
const OF_EVENTFUL_RECORDS = new RegExp(String.raw`^(/v\d+\.\d+)?/((services|tasks|nodes)(/${NAME})?|networks)$`);

/** Whether a change to the answer makes an event. The counts of `/services?status=true` change without one. */
export function isWatched(target: string): boolean {
  const { pathname, searchParams } = new URL(`http://socket${target}`);
  return OF_EVENTFUL_RECORDS.test(pathname) && !searchParams.has('status');
}

interface Look {
  /** By this node's clock. No change is known after it. */
  quietSince: number;
  /** Where the next look starts. A look that failed has none. */
  resume?: string;
}

/** Learns from the cluster's events whether anything has changed, so that one call can vouch for many answers. */
export class ChangeWatch {
  #last: { askedAt: number; look: Promise<Look> } | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly ask: (path: string) => Promise<Reply>,
  ) {}

  /** It says no whenever it cannot tell. */
  async isQuietSince(at: number): Promise<boolean> {
    const now = this.clock.now();
    const ageMs = now - (this.#last?.askedAt ?? Number.NEGATIVE_INFINITY);
    if (!this.#last || ageMs < 0 || ageMs >= FRESH_FOR_MS) {
      const previous = ageMs >= 0 && ageMs < KEPT_FOR_MS ? this.#last?.look : undefined;
      this.#last = { askedAt: now, look: this.#look(now, previous) };
    }
    return (await this.#last.look).quietSince <= at;
  }

  async #look(askedAt: number, previous: Promise<Look> | undefined): Promise<Look> {
    const { resume: after, quietSince = askedAt } = (await previous) ?? {};
    try {
      const query = new URLSearchParams({ withTasks: 'true', ...(after && { after }) });
      const { batches, resume } = EventPage.parse(jsonOf(await this.ask(`${EVENT_POLL}?${query}`)));
      return { resume, quietSince: after && batches.length === 0 ? quietSince : askedAt };
    } catch {
      // The read that follows meets the same trouble, and knows what to do about it.
      return { quietSince: askedAt };
    }
  }
}
