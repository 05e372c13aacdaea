import { readFile, statfs } from 'node:fs/promises';
import { cpus, freemem, totalmem } from 'node:os';
import { LRUCache } from 'lru-cache';
import { z } from 'zod';
import { MAX_MEASURED_TASKS } from '../../core/protocol/usage.ts';
import { sum } from '../../core/util/collections.ts';
import { containerNameOf, type Task } from '../contracts/task.ts';
import { parseEndpoint } from '../engine/endpoint.ts';
import { dial, type Engine, tolerate } from '../engine/engine.ts';
import { type Cgroup, cgroupIn, readCgroup } from './cgroups.ts';
import { type HostReading, type Meter, type Reading, workingSet } from './meter.ts';

const TIMEOUT_MS = 10_000;

const Stats = z.object({
  read: z.string(),
  cpu_stats: z.object({ cpu_usage: z.object({ total_usage: z.number() }) }),
  memory_stats: z.object({ usage: z.number().optional(), stats: z.record(z.string(), z.number()).nullish() }),
});

const Inspected = z.object({ Id: z.string(), State: z.object({ Pid: z.int() }) });

export function readingOf(reply: unknown): Reading | undefined {
  const { read, cpu_stats: cpu, memory_stats: memory } = Stats.parse(reply);
  const at = Date.parse(read);
  // A container that has stopped is given the year 1.
  if (!(at > 0)) return undefined;
  // cgroup v1 has both names, and there the second leaves out child groups.
  const cache = memory.stats?.total_inactive_file ?? memory.stats?.inactive_file ?? 0;
  const memoryBytes = memory.usage && workingSet(memory.usage, cache);
  return { at, cpuMs: cpu.cpu_usage.total_usage / 1e6, memoryBytes };
}

/** Reads the kernel's counters. An agent that cannot see a container's, as from inside another, asks the engine. */
export class EngineMeter implements Meter {
  readonly #engine: Engine;
  readonly #isLocal: boolean;
  /** By task. */
  readonly #cgroups = new LRUCache<string, { cgroup?: Cgroup }>({ max: MAX_MEASURED_TASKS });
  #dataRoot: string | undefined;

  constructor(engine: Engine, endpoint: string) {
    this.#engine = engine;
    this.#isLocal = parseEndpoint(endpoint)?.socketPath !== undefined;
  }

  async host(signal: AbortSignal): Promise<HostReading | undefined> {
    if (!this.#isLocal) return undefined;
    // An agent in a container may not see the engine's folder.
    const disk = await this.#disk(signal).catch(() => undefined);
    const cpuMs = sum(cpus(), ({ times }) => times.user + times.nice + times.sys + times.irq);
    return { at: performance.now(), cpuMs, memoryBytes: totalmem() - freemem(), ...disk };
  }

  async task(task: Task, signal: AbortSignal): Promise<Reading | undefined> {
    const path = `/containers/${encodeURIComponent(containerNameOf(task))}`;
    const cgroup = this.#isLocal ? await this.#cgroupOf(task.id, path, signal) : undefined;
    const reading = cgroup && readCgroup(cgroup, Date.now());
    if (reading) return reading;
    // Without `one-shot` the engine takes two samples, a second apart.
    const reply = await this.#get(`${path}/stats`, { stream: false, 'one-shot': true }, signal).catch(
      tolerate(404, 409),
    );
    return reply ? readingOf(reply) : undefined;
  }

  async #cgroupOf(taskId: string, path: string, signal: AbortSignal): Promise<Cgroup | undefined> {
    const known = this.#cgroups.get(taskId);
    if (known) return known.cgroup;
    const container = Inspected.optional().parse(await this.#get(`${path}/json`, {}, signal).catch(tolerate(404)));
    if (!container?.State.Pid) return undefined;
    const cgroup = cgroupIn(
      await readFile(`/proc/${container.State.Pid}/cgroup`, 'utf8').catch(() => ''),
      container.Id,
    );
    this.#cgroups.set(taskId, { cgroup });
    return cgroup;
  }

  async #disk(signal: AbortSignal): Promise<Pick<HostReading, 'diskBytes' | 'diskFreeBytes'>> {
    this.#dataRoot ??= z
      .object({ DockerRootDir: z.string() })
      .parse(await this.#get('/info', {}, signal)).DockerRootDir;
    const { bsize, blocks, bfree, bavail } = await statfs(this.#dataRoot);
    return { diskBytes: (blocks - bfree) * bsize, diskFreeBytes: bavail * bsize };
  }

  #get(path: string, query: object, signal: AbortSignal): Promise<unknown> {
    return this.#engine.call((docker, abortSignal) => dial(docker, { method: 'GET', path, query, abortSignal }), {
      signal,
      timeoutMs: TIMEOUT_MS,
    });
  }
}
