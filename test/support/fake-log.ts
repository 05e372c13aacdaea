import { Latch, unlessAborted } from '../../agent/runtime/waiting.ts';
import type { LogLine, LogOptions } from '../../core/protocol/logs.ts';
import type { Clock } from '../../core/util/clock.ts';

/** A fake container's log. It shows how far it has been read, and by how many. */
export class FakeLog {
  readers = 0;
  linesRead = 0;
  readonly #lines: (LogLine & { nanos: bigint })[] = [];
  #isClosed = false;
  #changed = new Latch();

  constructor(private readonly clock: Clock) {}

  write(bytes: string, { stream = 'stdout', attributes = '' }: Partial<LogLine> = {}): void {
    const now = this.clock.now();
    // Lines of one millisecond are a nanosecond apart.
    const extra = this.#lines.length;
    const time = new Date(now).toISOString().replace('Z', `${String(extra).padStart(6, '0')}Z`);
    this.#lines.push({ stream, attributes, bytes, time, nanos: BigInt(now) * 1_000_000n + BigInt(extra) });
    this.#notify();
  }

  close(): void {
    this.#isClosed = true;
    this.#notify();
  }

  async *read(options: LogOptions, signal: AbortSignal): AsyncGenerator<LogLine> {
    const [seconds, fraction = ''] = (options.since ?? '0').split('.');
    const since = BigInt(seconds + fraction.padEnd(9, '0'));
    let at = Math.max(0, this.#lines.length - (options.tail ?? this.#lines.length));
    this.readers++;
    try {
      for (;;) {
        for (const { nanos, ...line } of this.#lines.slice(at)) {
          at++;
          this.linesRead++;
          if (options[line.stream] && nanos >= since) yield line;
        }
        if (at < this.#lines.length) continue;
        if (!options.follow || this.#isClosed) return;
        await unlessAborted(this.#changed.opened, signal);
      }
    } finally {
      this.readers--;
    }
  }

  #notify(): void {
    this.#changed.open();
    this.#changed = new Latch();
  }
}
