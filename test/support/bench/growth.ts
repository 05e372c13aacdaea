import { median } from './figures.ts';

/** Fewer samples would leave a third too short to tell growth from noise. */
export const FEWEST_SAMPLES = 9;

/** The early, middle and last thirds of a series. */
export function thirds(samples: number[]): number[][] {
  const cuts = [0, 1, 2, 3].map((third) => Math.floor((samples.length * third) / 3));
  return [0, 1, 2].map((third) => samples.slice(cuts[third], cuts[third + 1]));
}

/**
 * The first third is left for warming up. A series grows if most of its last third lies above all of its middle one,
 * by more than the share that is allowed.
 */
export function grows(samples: number[], allowed: number): boolean {
  const [, middle, last] = thirds(samples);
  return median(last) > Math.max(...middle) * (1 + allowed);
}
