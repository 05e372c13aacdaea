import { isTerminal, isWanted } from '../../core/engine/task-state.ts';
import { type Paged, type PageQuery, pageOf } from '../../core/protocol/pages.ts';
import type { NodeTask, TaskPhase } from '../../core/protocol/summaries/cluster.ts';
import { isDefined, unique } from '../../core/util/collections.ts';
import type { TaskFacts } from '../diagnosis/state.ts';
import { hasFailed, isRecent } from '../diagnosis/task.ts';
import type { Access } from '../http/subject.ts';
import type { Node } from '../nodes/records.ts';
import type { ServicesContext } from '../services/context.ts';
import { serviceSubject } from '../services/find.ts';
import { isUpToDate } from '../services/orchestrator/slot-view.ts';
import { type Service, services } from '../services/records.ts';
import { values } from '../store/store.ts';
import { handleInTaskId, handleOf } from '../tasks/ids.ts';
import { assignments, taskKey } from '../tasks/records.ts';
import { compareNames } from './nodes.ts';

/** Of these handles, the services whose tasks are to be shown. */
type Owners = (handles: string[]) => Promise<Service[]>;

/** A task that has ended has none, unless it failed lately. */
function phaseOf(facts: TaskFacts, node: Node, now: number): TaskPhase | undefined {
  const { status, desired } = facts.task;
  if (isTerminal(status.state)) return hasFailed(facts) && isRecent(facts, now) ? 'failed' : undefined;
  if (node.status.state === 'down') return 'lost';
  if (!isWanted(desired)) return 'stopping';
  return status.state === 'running' ? 'running' : 'starting';
}

/** What is on a node now, by name. A task's ID names its service, so only the owners' tasks are read. */
export async function readNodeTasks(
  { store, revisions, clock }: ServicesContext,
  nodes: ReadonlyMap<string, Node>,
  node: Node,
  ownersOf: Owners,
): Promise<NodeTask[]> {
  const ids = (await store.list(assignments(node.id))).map(({ ref }) => ref.sk);
  const owners = await ownersOf(unique(ids.map(handleInTaskId)));
  const byHandle = new Map(owners.map((service) => [handleOf(service.id), service]));
  const keys = ids.filter((id) => byHandle.has(handleInTaskId(id))).map(taskKey);
  const tasks = values((await store.getMany(keys)).filter(isDefined));
  const currentOf = ({ id, revision }: Service): { serviceId: string; revision: string } => ({
    serviceId: id,
    revision,
  });
  const revisionOf = await revisions.find([...tasks, ...owners.map(currentOf)]);

  const rows = tasks.flatMap((task): NodeTask[] => {
    const [service, revision] = [byHandle.get(handleOf(task.serviceId)), revisionOf(task)];
    const Phase = revision && phaseOf({ task, revision }, node, clock.now());
    if (!service || !revision || !Phase) return [];
    const current = revisionOf(currentOf(service));
    const Service = service.spec.Name ?? '';
    return [
      {
        ID: task.id,
        Name: `${Service}.${typeof task.slot === 'number' ? task.slot : node.description.Hostname}`,
        Phase,
        Outdated: current !== undefined && !isUpToDate(task, revision, current, nodes),
        Service,
        State: task.status.state,
        Image: revision.template.ContainerSpec?.Image ?? '',
        CreatedAt: task.createdAt,
      },
    ];
  });
  rows.sort((a, b) => compareNames(a.Name, b.Name) || a.CreatedAt - b.CreatedAt);
  // A slot that keeps crashing is shown by its last failure.
  const lastFailures = new Map(rows.filter(({ Phase }) => Phase === 'failed').map((row) => [row.Name, row]));
  return rows.filter((row) => row.Phase !== 'failed' || lastFailures.get(row.Name) === row);
}

export async function readNodeTaskPage(
  context: ServicesContext,
  { sees }: Access,
  node: Node,
  query: PageQuery,
): Promise<Paged<NodeTask>> {
  const seen: Owners = async (handles) =>
    values((await context.store.getMany(handles.map(services.at))).filter(isDefined)).filter((service) =>
      sees(serviceSubject(service)),
    );
  const tasks = await readNodeTasks(context, await context.fleet.nodes(), node, seen);
  return pageOf(tasks, query, ({ Name, State, Image }) => [Name, State, Image].join('\n'));
}
