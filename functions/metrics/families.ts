import type { HostUsage } from '../../core/protocol/usage.ts';
import { groupBy } from '../../core/util/collections.ts';
import type { Node } from '../nodes/records.ts';
import type { Measured, Usage } from '../nodes/usage.ts';
import { modeOf } from '../services/mode.ts';
import { isPending } from '../services/orchestrator/group-status.ts';
import { NO_COUNTS, type Service, type ServiceCounts } from '../services/records.ts';
import { desiredTasks } from '../services/view.ts';
import { handleOf } from '../tasks/ids.ts';
import type { Task } from '../tasks/records.ts';
import type { ControllerLag } from './lag.ts';

export type Labels = Record<string, string>;

/** One metric, and its series. By Prometheus's convention, a name that ends in `_total` is a counter's. */
export interface Family {
  name: string;
  help: string;
  series: { labels: Labels; value: number }[];
}

export interface Snapshot {
  now: number;
  nodes: ReadonlyMap<string, Node>;
  services: Service[];
  /** By the service's handle. */
  counts: ReadonlyMap<string, ServiceCounts>;
  tasks: Task[];
  usage: Usage;
  lag: ControllerLag;
}

type Row<T> = [name: string, help: string, read: (subject: T) => number | undefined];

/** A figure that is not known has no series, so that it never passes for zero. */
function tabulate<T extends { labels: Labels }>(prefix: string, subjects: T[], rows: Row<T>[]): Family[] {
  return rows.map(([name, help, read]) => ({
    name: `starling_${prefix}_${name}`,
    help,
    series: subjects.flatMap((subject) => {
      const value = read(subject);
      return value === undefined ? [] : { labels: subject.labels, value };
    }),
  }));
}

const divided = (amount: number | undefined, by: number): number | undefined => amount && amount / by;
const freshFigures = <T>(usage: Measured<T>): T | undefined => (usage.state === 'fresh' ? usage.figures : undefined);

/** Host names need not be unique. */
const labelsOf = ({ id, description }: Node): Labels => ({ node: description.Hostname, node_id: id });

function nodeFamilies({ nodes, usage, now }: Snapshot): Family[] {
  const subjects = [...nodes.values()].map((node) => {
    const measured = usage.ofNode(node.id);
    const host: HostUsage = freshFigures(measured) ?? {};
    const ageMs = measured.state === 'missing' ? undefined : Math.max(0, now - measured.at);
    return { labels: labelsOf(node), node, size: node.description.Resources, host, ageMs };
  });
  return tabulate('node', subjects, [
    [
      'ready',
      '1 if the node is ready, and 0 if it is down or unknown.',
      ({ node }) => Number(node.status.state === 'ready'),
    ],
    ['cpu_capacity_cores', 'The cores that the node has.', ({ size }) => divided(size.NanoCPUs, 1e9)],
    ['cpu_usage_cores', 'The cores that the whole host keeps busy.', ({ host }) => divided(host.milliCpus, 1000)],
    ['memory_capacity_bytes', 'The memory that the node has.', ({ size }) => size.MemoryBytes],
    ['memory_usage_bytes', "The host's memory that is not available.", ({ host }) => host.memoryBytes],
    ['disk_usage_bytes', "The space used on the file system of the engine's data.", ({ host }) => host.diskBytes],
    ['disk_free_bytes', 'The space left on that file system.', ({ host }) => host.diskFreeBytes],
    ['usage_age_seconds', "The age of the node's last sample.", ({ ageMs }) => divided(ageMs, 1000)],
  ]);
}

function serviceFamilies({ services, counts, tasks }: Snapshot): Family[] {
  const pending = groupBy(tasks.filter(isPending), (task) => task.serviceId);
  const subjects = services.map(({ id, spec, updateStatus }) => {
    const counted: ServiceCounts = counts.get(handleOf(id)) ?? NO_COUNTS;
    return { labels: { service: spec.Name ?? id, mode: modeOf(spec) }, id, spec, counted, update: updateStatus?.state };
  });
  return tabulate('service', subjects, [
    ['desired_tasks', 'The tasks that the service should run.', ({ spec, counted }) => desiredTasks(spec, counted)],
    ['running_tasks', 'The tasks that run.', ({ counted }) => counted.running],
    ['pending_tasks', 'The tasks that wait for a node.', ({ id }) => pending.get(id)?.length ?? 0],
    ['restarts_total', 'The tasks that were replaced because they had ended.', ({ counted }) => counted.restarts ?? 0],
    [
      'update_paused',
      '1 if an update or a rollback is paused.',
      ({ update }) => Number(update?.endsWith('paused') ?? 0),
    ],
  ]);
}

function taskFamilies({ services, nodes, tasks, usage }: Snapshot): Family[] {
  const names = new Map(services.map(({ id, spec }) => [id, spec.Name ?? id]));
  const subjects = tasks.flatMap((task) => {
    const [service, node] = [names.get(task.serviceId), nodes.get(task.nodeId ?? '')];
    const figures = task.status.state === 'running' ? freshFigures(usage.ofTask(task)) : undefined;
    if (!service || !node || !figures) return [];
    return { labels: { service, slot: String(task.slot), task_id: task.id, ...labelsOf(node) }, ...figures };
  });
  return tabulate('task', subjects, [
    ['cpu_usage_cores', 'The cores that the task keeps busy.', ({ milliCpus }) => divided(milliCpus, 1000)],
    ['memory_usage_bytes', "The task's memory, without inactive file cache.", ({ memoryBytes }) => memoryBytes],
  ]);
}

function controllerFamilies({ lag }: Snapshot): Family[] {
  const subjects = [
    { labels: { source: 'changes' }, lagMs: lag.changesMs },
    { labels: { source: 'timers' }, lagMs: lag.timersMs },
  ];
  return tabulate('controller', subjects, [
    ['lag_seconds', 'How late controllers hear of a change, or of a timer.', ({ lagMs }) => divided(lagMs, 1000)],
  ]);
}

export function familiesOf(snapshot: Snapshot): Family[] {
  return [serviceFamilies, taskFamilies, nodeFamilies, controllerFamilies].flatMap((families) => families(snapshot));
}
