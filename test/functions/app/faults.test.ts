import { test } from 'vitest';
import { runSeed } from '../../support/faults/run-seed.ts';

const [first = 1, last = first] = (process.env.STARLING_SEEDS ?? '1-150').split('-').map(Number);

test.each(Array.from({ length: last - first + 1 }, (_, at) => first + at))('seed %i keeps every promise', runSeed);
