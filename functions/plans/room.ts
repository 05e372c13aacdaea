import { refusalInWords } from '../../core/protocol/refusals.ts';
import { sum } from '../../core/util/collections.ts';
import { counted, formatBytes, formatCpus } from '../../core/util/units.ts';
import { explainRefusals } from '../diagnosis/refusals.ts';
import { addAmounts, capacityOf } from '../nodes/claims.ts';
import { type Demand, demandOf, type Host } from '../scheduler/demand.ts';
import { isSchedulable } from '../scheduler/filters.ts';
import { isGlobal, isJob, modeOf } from '../services/mode.ts';
import type { Service } from '../services/records.ts';
import { revisionOf } from '../services/revision-of.ts';
import type { Volume } from '../volumes/records.ts';
import { NEW_ID, type Planning } from './present.ts';
import { type ServicePlan, tasksOn } from './services.ts';
import { mountsExclusively, roomOn, vacated, withoutTasks, withTasks } from './what-if.ts';

// An error stops a deploy, so only what is certain is one. Whatever the deploy may free counts as free, and a task
// counts against a node only if it could go nowhere else.

/** The tasks that a service needs placed. */
interface Need {
  subject: string;
  demand: Demand;
  /** For a global service, the IDs of the nodes that need one each. */
  tasks: number | Set<string>;
  /** How many of its present tasks stay where they are. */
  kept: number;
  /** A job gives its room back. */
  lasts: boolean;
}

/** Refuses the services whose new tasks the scheduler could not place. */
export function checkRoom(planning: Planning, services: ServicePlan[], gone: Service[], volumes: Volume[]): void {
  const { present, findings } = planning;
  const changing = services.filter(({ next }) => next);
  const free = vacated(volumes, [...gone, ...changing.flatMap(({ current }) => current ?? [])]);
  let hosts = present.hosts.map((host): Host => ({ ...host, volumes: free, ledger: { ...host.ledger, volumes: {} } }));
  for (const service of gone) hosts = withoutTasks(hosts, service, (host) => tasksOn(host, service));
  for (const { current, next, replacedOn } of changing) {
    if (!current) continue;
    const surplus = sum(hosts, (host) => tasksOn(host, current)) - (next?.spec.Mode?.Replicated?.Replicas ?? Infinity);
    hosts = withoutTasks(hosts, current, (host) =>
      Math.min(tasksOn(host, current), replacedOn(host) + Math.max(0, surplus)),
    );
  }

  const emptied = hosts;
  const needs = changing.flatMap((service) => needOf(service, present.hosts) ?? []);
  for (const need of needs) {
    const placed = place(need, hosts);
    if (typeof placed === 'string') findings.refuse(need.subject, placed);
    else if (need.lasts) hosts = placed;
  }
  const shortage = findings.errors.length === 0 && shortageOfAll(needs, emptied);
  if (shortage) findings.refuse(`stack ${planning.stack}`, shortage);
}

function needOf({ step, current, next, replacedOn }: ServicePlan, hosts: Host[]): Need | undefined {
  if (!next) return undefined;
  const mode = modeOf(next.spec);
  const demand = demandOf(revisionOf(current?.id ?? NEW_ID, next, {}));
  const staying = (host: Host): number => tasksOn(host, current) - replacedOn(host);
  const kept = sum(hosts, staying);
  const need = { subject: `service ${step.Name}`, demand, kept, lasts: !isJob(mode) };
  if (isGlobal(mode)) {
    const lacking = hosts.filter((host) => isEligible(host, demand) && staying(host) === 0);
    const isMet = lacking.length === 0 && kept > 0;
    return isMet ? undefined : { ...need, tasks: new Set(lacking.map(({ node }) => node.id)) };
  }
  const { Replicated, ReplicatedJob } = next.spec.Mode ?? {};
  // A job's tasks can take turns.
  const tasks = Replicated ? (Replicated.Replicas ?? 0) - kept : Math.min(1, ReplicatedJob?.TotalCompletions ?? 0);
  return tasks > 0 ? { ...need, tasks } : undefined;
}

const countOf = (tasks: Need['tasks']): number => (typeof tasks === 'number' ? tasks : tasks.size);
const isEligible = ({ node }: Host, demand: Demand): boolean => isSchedulable(node) && demand.meetsConstraints(node);

/** The hosts with the tasks that are sure to land on them, or why some task has no place. */
function place({ demand, tasks, kept, lasts }: Need, hosts: Host[]): Host[] | string {
  const wanted = countOf(tasks);
  if (lasts && kept + wanted > 1 && mountsExclusively(demand, hosts[0]?.volumes ?? [])) {
    return `its cluster volume can be used by only one task, and it has ${kept + wanted}; run one replica, or share the volume`;
  }
  return typeof tasks === 'number' ? placeAnywhere(demand, tasks, hosts) : placeOnEach(demand, tasks, hosts);
}

function placeOnEach(demand: Demand, nodeIds: Set<string>, hosts: Host[]): Host[] | string {
  if (nodeIds.size === 0) return `no node can take it${why(hosts, demand)}`;
  const refusing = hosts.filter((host) => nodeIds.has(host.node.id) && roomOn(host, demand, 1) === 0);
  if (refusing.length > 0) {
    return `it is global, and ${refusing.length} of its ${counted(nodeIds.size, 'node')} cannot take it${why(refusing, demand)}`;
  }
  return hosts.map((host) => (nodeIds.has(host.node.id) ? withTasks(host, demand, 1) : host));
}

function placeAnywhere(demand: Demand, wanted: number, hosts: Host[]): Host[] | string {
  const rooms: number[] = [];
  let total = 0;
  for (const host of hosts) {
    const room = roomOn(host, demand, wanted);
    rooms.push(room);
    total += room;
    // With this much to choose from, no node is sure to get a task.
    if (total >= 2 * wanted) return hosts;
  }
  const filled = hosts.map((host, at) => withTasks(host, demand, (rooms[at] ?? 0) - Math.max(0, total - wanted)));
  if (total >= wanted) return filled;
  const cause =
    total === 0 ? 'no node can take it' : `there is room for ${total} of the ${wanted} tasks that it needs placed`;
  return cause + why(filled, demand);
}

function why(hosts: Host[], demand: Demand): string {
  const { Refusals = [], Fix } = explainRefusals(hosts, demand, FIXES_IN_A_FILE);
  const reasons = Refusals.map(refusalInWords);
  return `${reasons.length > 0 ? ` (${reasons.join('; ')})` : ''}. ${Fix}`;
}

const FIXES_IN_A_FILE = {
  resources: 'Reserve less, scale another service down, or add a node.',
  constraint: 'Label a node with `docker node update --label-add`, or take the constraint out.',
  socket: 'Upgrade starling-agent on a node that the service may run on.',
  'max-replicas': 'Raise max_replicas_per_node, or add a node.',
};

/** Services that each fit may still not fit together. */
function shortageOfAll(needs: Need[], hosts: Host[]): string | undefined {
  const reserving = needs.filter(({ lasts, demand }) => lasts && Object.keys(demand.resources).length > 0);
  const usable = hosts.filter((host) => reserving.some(({ demand }) => isEligible(host, demand)));
  const left = usable.map(({ node, ledger }) => addAmounts(capacityOf(node), ledger.reserved, -1));
  for (const [key, format] of [
    ['cpu', formatCpus],
    ['memory', formatBytes],
  ] as const) {
    const wanted = sum(reserving, ({ demand, tasks }) => (demand.resources[key] ?? 0) * countOf(tasks));
    const free = sum(left, (amounts) => Math.max(0, amounts[key] ?? 0));
    if (wanted > free) {
      return `its new tasks reserve ${format(wanted)} in all, and their nodes have ${format(free)} unreserved. ${FIXES_IN_A_FILE.resources}`;
    }
  }
  return undefined;
}
