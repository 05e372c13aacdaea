import { readdir, readFile } from 'node:fs/promises';
import { sum } from '../../../core/util/collections.ts';
import { type Host, run } from '../lab/index.ts';

export async function processesOn(host: Host): Promise<{ pid: string; command: string }[]> {
  const pids = (await run(['ip', 'netns', 'pids', host.namespace])).split('\n');
  const lines = await Promise.all(pids.map((pid) => readFile(`/proc/${pid}/cmdline`, 'utf8').catch(() => '')));
  return pids.map((pid, index) => ({ pid, command: lines[index] }));
}

/** The one process on a host whose command line holds these words. */
export async function findProcess(host: Host, words: string): Promise<string> {
  const found = (await processesOn(host)).filter(({ command }) => command.includes(words));
  if (found.length !== 1) throw new Error(`${host.name} runs ${found.length} processes named ${words}.`);
  return found[0].pid;
}

/** In MB of 2²⁰ bytes, as `top` and Lambda count them. `own` leaves out the pages of the executable and libraries. */
export async function memoryOf(pid: string): Promise<{ resident: number; own: number; peak: number }> {
  const status = await readFile(`/proc/${pid}/status`, 'utf8');
  return {
    resident: megabytesIn(status, 'VmRSS'),
    own: megabytesIn(status, 'RssAnon'),
    peak: megabytesIn(status, 'VmHWM'),
  };
}

/** In MB, with each page that processes share divided among them. So these figures can be added up. */
export async function proportionalMemoryOf(pid: string): Promise<number> {
  return megabytesIn(await readFile(`/proc/${pid}/smaps_rollup`, 'utf8'), 'Pss');
}

function megabytesIn(report: string, field: string): number {
  return Number(new RegExp(`^${field}:\\s+(\\d+) kB`, 'm').exec(report)?.[1]) / 1024;
}

/** Of all its threads, and of the children that it has waited for. */
export async function cpuMsOf(pid: string): Promise<number> {
  const threads = await readdir(`/proc/${pid}/task`);
  const stats = await Promise.all(threads.map((thread) => readFile(`/proc/${pid}/task/${thread}/schedstat`, 'utf8')));
  const fields = (await readFile(`/proc/${pid}/stat`, 'utf8')).replace(/^.*\) /s, '').split(' ');
  const childTicks = Number(fields[13]) + Number(fields[14]);
  return sum(stats, (stat) => Number.parseInt(stat, 10)) / 1e6 + childTicks * 10;
}
