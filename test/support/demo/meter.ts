import type { Task } from '../../../agent/contracts/task.ts';
import type { HostReading, Meter, Reading } from '../../../agent/metrics/meter.ts';
import type { Clock } from '../../../core/util/clock.ts';
import type { FakeExecutor } from '../fake-executor.ts';

const [MIB, GIB] = [2 ** 20, 2 ** 30];
/** Each is a period in seconds, and the share of a task's reservation by which its load swings. */
const WAVES = [
  [600, 0.3],
  [47, 0.12],
];

/** Each task's use rises and falls around what it has reserved, and a host uses what its tasks do. */
export class DemoMeter implements Meter {
  #host = { at: 0, cpuMs: 0 };

  constructor(
    private readonly clock: Clock,
    private readonly engine: FakeExecutor,
  ) {}

  async host(): Promise<HostReading> {
    const at = this.clock.now();
    const tasks = this.engine.running().map(({ task }) => task);
    const since = this.#host.at || at;
    const spent = tasks.reduce((sum, task) => sum + useOf(task, at).cpuMs - useOf(task, since).cpuMs, (at - since) / 9);
    this.#host = { at, cpuMs: this.#host.cpuMs + spent };
    const memoryBytes = tasks.reduce((sum, task) => sum + useOf(task, at).memoryBytes, 700 * MIB);
    const diskBytes = (18 + 2 * tasks.length) * GIB;
    return { ...this.#host, memoryBytes, diskBytes, diskFreeBytes: 160 * GIB - diskBytes };
  }

  async task(task: Task): Promise<Reading> {
    return useOf(task, this.clock.now());
  }
}

function useOf({ id, spec }: Task, at: number): Required<Reading> {
  const { NanoCPUs = 5e7, MemoryBytes = 64 * MIB } = spec.template.Resources?.Reservations ?? {};
  const phase = (Number.parseInt(id.slice(-2), 36) % 100) / 80;
  const angle = (seconds: number): number => (2 * Math.PI * at) / (seconds * 1000) + phase;
  // CPU time is the integral of the load.
  const busyMs = WAVES.reduce(
    (sum, [seconds, swing]) => sum - (swing * seconds * 1000 * Math.cos(angle(seconds))) / (2 * Math.PI),
    0.6 * at,
  );
  const memoryBytes = Math.round(MemoryBytes * (0.6 + phase / 10 + 0.08 * Math.sin(angle(300))));
  return { at, cpuMs: (busyMs * NanoCPUs) / 1e9, memoryBytes };
}
