import type { UsageSample } from '../../../core/protocol/summaries/services.ts';

export const WINDOW_MS = 15 * 60_000;
/** Longer than a few polls: the tab was hidden, or the control plane out of reach. */
const GAP_MS = 15_000;

export type Resource = 'NanoCPUs' | 'MemoryBytes';

/** Times in milliseconds, and the figures at each. A null breaks the line. */
export type Lines = [times: number[], means: (number | null)[], peaks: (number | null)[]];

export function withSample(samples: UsageSample[], sample: UsageSample): UsageSample[] {
  const now = Date.parse(sample.At);
  const ageOf = ({ At }: UsageSample): number => now - Date.parse(At);
  return [...samples.filter((each) => ageOf(each) > 0 && ageOf(each) <= WINDOW_MS), sample];
}

export function linesOf(samples: UsageSample[], resource: Resource): Lines {
  const points = samples.flatMap((sample, index) => {
    const at = Date.parse(sample.At);
    const { Mean = null, Peak = null } = sample[resource];
    const isAfterGap = at - Date.parse(samples[index - 1]?.At ?? sample.At) > GAP_MS;
    return [...(isAfterGap ? [{ at: at - 1, Mean: null, Peak: null }] : []), { at, Mean, Peak }];
  });
  return [points.map(({ at }) => at), points.map(({ Mean }) => Mean), points.map(({ Peak }) => Peak)];
}
