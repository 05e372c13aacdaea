import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { cgroupIn, readCgroup } from '../../../agent/metrics/cgroups.ts';
import { readingOf } from '../../../agent/metrics/engine-meter.ts';
import { milliCpusBetween } from '../../../agent/metrics/meter.ts';

const stats = (memory_stats, read = '2026-01-01T00:00:00.123456789Z') =>
  readingOf({ read, cpu_stats: { cpu_usage: { total_usage: 5e9 } }, memory_stats });

test.each([
  ['cgroup v1', { usage: 1000, stats: { total_inactive_file: 300, inactive_file: 100 } }, 700],
  ['cgroup v2', { usage: 1000, stats: { inactive_file: 100 } }, 900],
  ['a host with no memory controller', {}, undefined],
])('memory on %s', (_, memory, memoryBytes) => {
  expect(stats(memory)).toEqual({ at: Date.UTC(2026, 0, 1) + 123, cpuMs: 5000, memoryBytes });
});

test('a stopped container has no reading', () => {
  expect(stats({}, '0001-01-01T00:00:00Z')).toBeUndefined();
});

test('CPU is a rate, and is unknown at first, after a rerun, and when the clock is set back', () => {
  const after = { at: 10_000, cpuMs: 6000 };
  const befores = [{ at: 0, cpuMs: 1000 }, undefined, { at: 0, cpuMs: 7000 }, { at: 20_000, cpuMs: 1000 }];
  expect(befores.map((before) => milliCpusBetween(before, after))).toEqual([500, undefined, undefined, undefined]);
});

test.each([
  [
    'v1, beside an empty unified hierarchy',
    '5:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n0::/docker/abc\n',
    {
      'cpuacct/docker/abc/cpuacct.usage': '5000000000\n',
      'memory/docker/abc/memory.usage_in_bytes': '1000\n',
      'memory/docker/abc/memory.stat': 'inactive_file 100\ntotal_inactive_file 300\n',
    },
  ],
  [
    'v2 under systemd, with the process in a child group',
    '0::/system.slice/docker-abc.scope/init.scope\n',
    {
      'system.slice/docker-abc.scope/cpu.stat': 'usage_usec 5000000\nuser_usec 1\n',
      'system.slice/docker-abc.scope/memory.current': '1000\n',
      'system.slice/docker-abc.scope/memory.stat': 'active_file 1\ninactive_file 300\n',
    },
  ],
])("a container's counters are read on cgroup %s", async (_, membership, files) => {
  const root = await mkdtemp(join(tmpdir(), 'starling-cgroup-'));
  onTestFinished(() => rm(root, { recursive: true }));
  const cgroup = cgroupIn(membership, 'abc', root);
  expect(readCgroup(cgroup, 1)).toBeUndefined();
  for (const [file, content] of Object.entries(files)) {
    await mkdir(dirname(join(root, file)), { recursive: true });
    await writeFile(join(root, file), content);
  }
  expect(readCgroup(cgroup, 1)).toEqual({ at: 1, cpuMs: 5000, memoryBytes: 700 });
  expect(cgroupIn(membership, 'another', root)).toBeUndefined();
});
