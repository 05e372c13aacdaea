import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { type Reading, workingSet } from './meter.ts';

/** The folders that hold a container's counters. */
export interface Cgroup {
  version: 1 | 2;
  cpu: string;
  memory: string;
}

/**
 * From the text of `/proc/PID/cgroup`. Both of the engine's cgroup drivers put the container's ID in the path, so a PID
 * that means another process to this one gives nothing. The process itself may have moved to a child group.
 */
export function cgroupIn(membership: string, containerId: string, root = '/sys/fs/cgroup'): Cgroup | undefined {
  const pathOf = (controller: string): string | undefined => {
    const line = membership.split('\n').find((each) => each.split(':')[1]?.split(',').includes(controller));
    const parts = line?.split(':').slice(2).join(':').split('/') ?? [];
    const own = parts.findIndex((part) => part.includes(containerId));
    return own === -1 ? undefined : join(root, controller, ...parts.slice(0, own + 1));
  };
  const [cpu, memory, unified] = ['cpuacct', 'memory', ''].map(pathOf);
  if (cpu && memory) return { version: 1, cpu, memory };
  return unified === undefined ? undefined : { version: 2, cpu: unified, memory: unified };
}

/** Nothing, if a file is missing. They are the kernel's, so to wait for one costs less than to hand it to a thread. */
export function readCgroup({ version, cpu, memory }: Cgroup, at: number): Reading | undefined {
  const read = (dir: string, file: string): string => readFileSync(join(dir, file), 'utf8');
  const field = (text: string, name: string): number =>
    Number(new RegExp(`^${name} (\\d+)$`, 'm').exec(text)?.[1] ?? 0);
  try {
    const isV1 = version === 1;
    const cpuMs = isV1 ? Number(read(cpu, 'cpuacct.usage')) / 1e6 : field(read(cpu, 'cpu.stat'), 'usage_usec') / 1e3;
    const used = Number(read(memory, isV1 ? 'memory.usage_in_bytes' : 'memory.current'));
    const cache = field(read(memory, 'memory.stat'), isV1 ? 'total_inactive_file' : 'inactive_file');
    return { at, cpuMs, memoryBytes: workingSet(used, cache) };
  } catch {
    return undefined;
  }
}
