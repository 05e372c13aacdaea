import { type Clock, sleep } from '../../../core/util/clock.ts';
import type { Random } from '../../../core/util/ids.ts';

/** What a function's caller sees when it is killed, or its connection breaks. */
export class InjectedFault extends Error {}

/** Decides, from the seed, what goes wrong and when. */
export class Weather {
  isStormy = false;
  isStreamDown = false;

  constructor(
    readonly clock: Clock,
    readonly random: Random,
  ) {}

  /** True about once in `odds` times, and never once the storm is over. */
  strikes(odds: number): boolean {
    return this.isStormy && this.random(odds) === 0;
  }

  /** Now and then, lets others go first, and once in a while for ten times as long. */
  async lag(odds: number, longestMs: number): Promise<void> {
    if (this.strikes(odds)) await sleep(this.clock, this.random(longestMs * (this.strikes(5) ? 10 : 1)));
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.random(choices.length)] as T;
  }
}
