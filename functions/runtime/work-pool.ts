import pLimit from 'p-limit';
import type { Work } from '../queues/queues.ts';

const CONCURRENCY = 16;

/** Runs work side by side, but in order where it contends for the same thing. Work that is already waiting is not added again. */
export class WorkPool {
  private readonly backlogs = new Map<string, Map<string, Work>>();
  private readonly draining = new Set<Promise<void>>();
  private readonly limit = pLimit(CONCURRENCY);
  private stopped = false;

  /** `perform` must not reject. */
  constructor(
    private readonly contendsFor: (work: Work) => string,
    private readonly perform: (work: Work) => Promise<void>,
  ) {}

  add(work: Work): void {
    const name = this.contendsFor(work);
    const backlog = this.backlogs.get(name);
    if (backlog) {
      backlog.set(JSON.stringify(work), work);
      return;
    }
    const waiting = new Map([[JSON.stringify(work), work]]);
    this.backlogs.set(name, waiting);
    const drained = this.drain(name, waiting).finally(() => this.draining.delete(drained));
    this.draining.add(drained);
  }

  async idle(): Promise<void> {
    while (this.draining.size > 0) await Promise.all(this.draining);
  }

  /** Finishes what is running and drops the rest. */
  stop(): Promise<void> {
    this.stopped = true;
    return this.idle();
  }

  private async drain(name: string, waiting: Map<string, Work>): Promise<void> {
    // A Map's iterator also visits what is added while it runs.
    for (const [key, work] of waiting) {
      await this.limit(async () => {
        waiting.delete(key);
        if (!this.stopped) await this.perform(work);
      });
    }
    this.backlogs.delete(name);
  }
}
