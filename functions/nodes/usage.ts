import { z } from 'zod';
import {
  type HostUsage,
  heartbeatsPerReport,
  TASKS_PER_HEARTBEAT,
  type TaskUsage,
  UsageReport,
} from '../../core/protocol/usage.ts';
import { unique } from '../../core/util/collections.ts';
import type { Context } from '../runtime/context.ts';
import { crowdedUsageKey, heartbeats, type PackedTasks, type Sampled, type StoredUsage, shardOf } from './records.ts';

// What nodes and their tasks use: how it is kept beside a heartbeat, and read back.

/** The start of a task's ID is random, and this much tells apart the tasks of one node. */
const ID_LENGTH = 6;
const KIB = 1024;

const pack = (amount: number | undefined): string => (amount === undefined ? '' : Math.round(amount).toString(36));
const unpack = (digits: string | undefined): number | undefined => (digits ? Number.parseInt(digits, 36) : undefined);

function packTasks(tasks: TaskUsage[]): PackedTasks {
  return tasks
    .map(
      ({ id, milliCpus, memoryBytes: bytes }) =>
        `${id.slice(0, ID_LENGTH)},${pack(milliCpus)},${pack(bytes && bytes / KIB)}`,
    )
    .join(' ');
}

type Figures = Omit<TaskUsage, 'id'>;

/** Two tasks whose IDs start alike are both left without figures. */
function unpackTasks(packed: PackedTasks): Map<string, Figures | undefined> {
  const tasks = new Map<string, Figures | undefined>();
  for (const entry of packed.split(' ')) {
    const [id = '', cpu, memory] = entry.split(',');
    const kib = unpack(memory);
    tasks.set(id, tasks.has(id) ? undefined : { milliCpus: unpack(cpu), memoryBytes: kib && kib * KIB });
  }
  return tasks;
}

const HeartbeatBody = z.object({ usage: UsageReport });

/** A body that cannot be read is no reason to take a node for dead. An older agent sends none. */
export function reportIn(body: string): UsageReport | undefined {
  try {
    return body === '' ? undefined : HeartbeatBody.parse(JSON.parse(body)).usage;
  } catch {
    return undefined;
  }
}

/** Figures are stale once they are twice as old as they ever get while all is well. */
function sampled({ ageMs, periodMs }: UsageReport, reportEveryMs: number, now: number): Sampled {
  return { at: now - ageMs, freshMs: 2 * (periodMs + reportEveryMs) };
}

/** The part of a report that is kept in the heartbeat's record. */
export function usageToStore(report: UsageReport, heartbeatMs: number, now: number): StoredUsage {
  const { host, tasks } = report;
  const fits = tasks !== undefined && tasks.length <= TASKS_PER_HEARTBEAT;
  return { ...sampled(report, heartbeatMs, now), host, tasks: fits ? packTasks(tasks) : undefined };
}

/** Keeps the tasks that do not fit there. It never fails. */
export async function keepCrowdedUsage(
  { auxiliary, clock, log }: Context,
  nodeId: string,
  report: UsageReport,
  heartbeatMs: number,
): Promise<void> {
  const { tasks = [] } = report;
  if (tasks.length <= TASKS_PER_HEARTBEAT) return;
  const when = sampled(report, heartbeatsPerReport(tasks.length) * heartbeatMs, clock.now());
  const usage = { ...when, tasks: packTasks(tasks) };
  await auxiliary
    .write((commit) => commit.overwrite(crowdedUsageKey(nodeId), usage, clock.now() + when.freshMs))
    .catch((err: unknown) => log.warn({ err, node: nodeId }, "could not store the usage of a node's tasks"));
}

/** Only fresh figures are given, so that nothing can act on old ones by mistake. */
export type Measured<T> =
  { state: 'fresh'; at: number; figures: T } | { state: 'stale'; at: number } | { state: 'missing' };

function measured<T>(when: Sampled | undefined, figures: T | undefined, now: number): Measured<T> {
  if (!when || !figures) return { state: 'missing' };
  return now - when.at > when.freshMs ? { state: 'stale', at: when.at } : { state: 'fresh', at: when.at, figures };
}

export interface Usage {
  ofNode(nodeId: string): Measured<HostUsage>;
  ofTask(task: { id: string; nodeId?: string }): Measured<Figures>;
}

async function readReports({ auxiliary }: Context, nodeIds: string[]): Promise<Map<string, StoredUsage | undefined>> {
  const shards = unique(nodeIds.map(shardOf));
  const beats = (await Promise.all(shards.map((shard) => auxiliary.list(heartbeats(shard))))).flat();
  return new Map(beats.map(({ ref, value }) => [ref.sk, value.usage]));
}

/** The latest figures of these nodes alone, which spares a read for each crowded one. */
export async function readNodeUsage(context: Context, nodeIds: string[]): Promise<Usage['ofNode']> {
  const reports = await readReports(context, nodeIds);
  return (id) => measured(reports.get(id), reports.get(id)?.host, context.clock.now());
}

/** The latest figures of these nodes and their tasks. For a service, ask about the nodes of its tasks. */
export async function readUsage(context: Context, nodeIds: string[]): Promise<Usage> {
  const { auxiliary, clock } = context;
  const ofNodes = await readReports(context, nodeIds);
  const crowded = nodeIds.filter((id) => ofNodes.get(id) && ofNodes.get(id)?.tasks === undefined);
  const apart = await auxiliary.getMany(crowded.map(crowdedUsageKey));
  const sources = [...ofNodes, ...crowded.map((id, at) => [id, apart[at]?.value] as const)];
  const ofTasks = new Map(sources.map(([id, when]) => [id, { when, tasks: unpackTasks(when?.tasks ?? '') }]));
  const now = clock.now();
  return {
    ofNode: (id) => measured(ofNodes.get(id), ofNodes.get(id)?.host, now),
    ofTask: ({ id, nodeId = '' }) => {
      const source = ofTasks.get(nodeId);
      return measured(source?.when, source?.tasks.get(id.slice(0, ID_LENGTH)), now);
    },
  };
}
