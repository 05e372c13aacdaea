import type { Meter } from '../../../agent/metrics/meter.ts';
import type { Clock } from '../../../core/util/clock.ts';

const GIB = 2 ** 30;

/** A host that keeps 1.5 cores busy, with tasks that each take a quarter of a core and 1 GiB. */
export class FakeMeter implements Meter {
  engine: 'answers' | 'fails' | 'hangs' = 'answers';
  diskPercent = 20;

  constructor(private readonly clock: Clock) {}

  async host() {
    const at = this.clock.now();
    return {
      at,
      cpuMs: 1.5 * at,
      memoryBytes: 3 * GIB,
      diskBytes: this.diskPercent * GIB,
      diskFreeBytes: (100 - this.diskPercent) * GIB,
    };
  }

  async task() {
    if (this.engine === 'fails') throw new Error('the engine is away');
    if (this.engine === 'hangs') await new Promise(() => {});
    const at = this.clock.now();
    return { at, cpuMs: at / 4, memoryBytes: GIB };
  }
}
