import { expect, test } from 'vitest';
import { decide } from '../../../functions/autoscale/decide.ts';
import { recommend } from '../../../functions/autoscale/recommend.ts';
import { slide } from '../../../functions/autoscale/window.ts';
import { autoscalingOf } from '../../../functions/services/autoscaled.ts';
import type { Service } from '../../../functions/services/records.ts';
import { serviceSpec } from '../../support/sim/docker.ts';
import { seededRandom } from '../../support/sim/random.ts';

/** A reservation of 100 makes each figure a percentage. Both targets are 50. */
const specOf = (replicas: number) =>
  serviceSpec('web', {
    replicas,
    Labels: { 'starling.autoscale.max': '100', 'starling.autoscale.cpu': '50', 'starling.autoscale.memory': '50%' },
    TaskTemplate: { Resources: { Reservations: { NanoCPUs: 100, MemoryBytes: 100 } } },
  });
const times = (count: number, cpu?: number, memory?: number) => Array(count).fill({ cpu, memory });

test.each([
  ['twice the target', 3, times(3, 100, 0), 6],
  ['half of it', 10, times(10, 25, 0), 5],
  ['a tenth above it', 10, times(10, 55, 0), 10],
  ['just beyond that', 10, times(10, 56, 0), 12],
  ['a tenth below it', 10, times(10, 45, 0), 10],
  ['memory asks for more than CPU', 2, times(2, 75, 150), 6],
  ['only CPU is low', 4, times(4, 1, 50), 4],
  ['CPU is low, and memory unknown', 4, times(4, 1), 4],
  ['CPU is high, and memory unknown', 4, times(4, 100), 8],
  ['one idle task has no figures', 10, [...times(9, 0, 0), {}], 10],
  ['tasks with no figures may take the load', 4, [...times(2, 100, 0), {}, {}], 4],
  ['they could not take it all', 4, [...times(2, 150, 0), {}, {}], 6],
  ['most do not run, and the rest are busy', 10, times(2, 80, 0), 10],
  ['most do not run, and the rest are idle', 10, times(2, 20, 0), 1],
  ['none runs', 3, [], 3],
])('%s', (_, current, samples, wanted) => {
  expect(recommend(specOf(current), autoscalingOf(specOf(current)), samples).wanted).toBe(wanted);
});

const NOW = 1e6;
const LOW_FOR_LONG = { window: { lulls: [{ replicas: 1, since: 0 }], seenAt: NOW } };

test.each([
  ['a small service gains four', 1, 5000, {}, 5],
  ['a larger one doubles', 10, 5000, {}, 20],
  ['a repeated look does not rise again', 10, 5000, { autoscaler: { last: { at: NOW - 1000 } } }, 10],
  ['tasks that have just started say nothing', 10, 5000, { runningAt: NOW - 20_000 }, 10],
  ['a long lull falls at once', 10, 0, { autoscaler: LOW_FOR_LONG }, 1],
  ['but not during an update', 10, 0, { autoscaler: LOW_FOR_LONG, updateStatus: { state: 'updating' } }, 10],
  ['nor during a paused one', 10, 0, { autoscaler: LOW_FOR_LONG, updateStatus: { state: 'paused' } }, 10],
  ['a count stored above the maximum is brought down', 120, 50, {}, 100],
])('%s', (_, current, memoryBytes, fields: object & { runningAt?: number }, replicas) => {
  const spec = specOf(current);
  const decision = decide({
    service: { spec, version: 1, ...fields } as Service,
    autoscaling: autoscalingOf(spec),
    running: Array(current).fill({ id: 'task', runningAt: fields.runningAt ?? 0 }),
    usage: { ofTask: () => ({ state: 'fresh', at: NOW, figures: { milliCpus: 0, memoryBytes } }) },
    now: NOW,
  });
  expect(decision.replicas).toBe(replicas);
});

test('the window gives what a full history of five minutes would', () => {
  const random = seededRandom(1);
  const history: number[] = [];
  let [current, falls, window] = [20, 0, undefined];
  for (let look = 0; look < 2000; look++) {
    history.push(1 + random(1 + (Math.floor((2000 - look) / 5) % 20)));
    const slid = slide(window, history[look], current, look * 30_000);
    expect(slid.floor).toBe(look < 10 ? current : Math.min(current, Math.max(...history.slice(-11))));
    if (slid.floor < current) falls++;
    [current, window] = [Math.max(slid.floor, history[look]), slid.window];
  }
  expect(falls).toBeGreaterThan(50);
});

test('time in which nobody looked does not count as a lull', () => {
  const { window } = slide(undefined, 1, 10, 0);
  expect(slide(window, 1, 10, 3_600_000).floor).toBe(10);
});
