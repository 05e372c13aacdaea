import type { Problem } from '../../core/protocol/diagnosis.ts';
import type { TaskMove } from '../../core/protocol/moves.ts';
import type { Surroundings } from '../diagnosis/state.ts';
import { problemOfTask } from '../diagnosis/task.ts';
import { failedTry, hasMovePermit, heirOfMove, hindranceTo } from '../services/orchestrator/moves.ts';
import { type SlotView, wantedTasks } from '../services/orchestrator/slot-view.ts';
import type { Relocation } from '../services/records.ts';
import { isLive } from '../tasks/ledger-entries.ts';
import type { Task } from '../tasks/records.ts';
import { goesLast } from './drain.ts';
import { localVolumesOf } from './local-data.ts';

// How far each move has got, and in the diagnosis's words, what stops it.

type Stage = Pick<TaskMove, 'State' | 'Detail' | 'Blocker'>;

export interface Scene extends Surroundings {
  /** The service's slots that hold its permits. */
  holders: SlotView[];
}

const hostname = ({ nodes }: SlotView, id = ''): string => nodes.get(id)?.description.Hostname ?? id;
const nameOf = (view: SlotView): string => `${view.current.serviceName}.${hostname(view, String(view.slot))}`;

export function describeMove(view: SlotView, task: Task, to: string | undefined, stage: Stage): TaskMove {
  return {
    TaskID: task.id,
    Task: nameOf(view),
    From: hostname(view, task.nodeId),
    To: to && hostname(view, to),
    ...stage,
    LocalVolumes:
      typeof task.slot === 'number' && task.iteration === undefined ? localVolumesOf(view.revisionOf(task)) : [],
  };
}

function errorOf(view: SlotView, task: Task | undefined, scene: Scene): Problem | undefined {
  const problem = task && problemOfTask({ task, revision: view.revisionOf(task) }, scene);
  return problem?.Severity === 'error' ? problem : undefined;
}

/** What keeps the slot's newest task from running, or else what ended the one before it. */
function troubleIn(view: SlotView, scene: Scene, after = 0): Problem | undefined {
  const [last, previous] = view.tasks.filter(({ serial }) => serial > after).reverse();
  return last?.status.state === 'running' ? undefined : (errorOf(view, last, scene) ?? errorOf(view, previous, scene));
}

const blocked = (Detail: string, Blocker: Problem): Stage => ({ State: 'blocked', Detail, Blocker });

function nodeTrouble(view: SlotView, task: Task): Stage {
  const node = hostname(view, task.nodeId);
  return blocked('its node does not answer', {
    Kind: 'node-down',
    Severity: 'error',
    Cause: `${node} cannot stop the task, because the node is silent or its engine is.`,
    Fix: `See \`starling why ${node}\`. To go on regardless, run \`docker node update --availability drain ${node}\`.`,
  });
}

function pausedUpdate({ current: { serviceName } }: SlotView): Stage {
  return blocked('the update is paused', {
    Kind: 'update-paused',
    Severity: 'error',
    Cause: `The update of ${serviceName} is paused, and a replacement would run the spec that failed.`,
    Fix: `Fix the service, or run \`docker service rollback ${serviceName}\`.`,
  });
}

/** A wait is a blocker if it is for a slot that is in trouble. */
function waitFor(Detail: string, scene: Scene): Stage {
  for (const holder of scene.holders) {
    const trouble = troubleIn(holder, scene);
    if (trouble) return blocked(`waits for ${nameOf(holder)}`, trouble);
  }
  return { State: 'waiting', Detail };
}

function stageOf(view: SlotView, task: Task, scene: Scene): Stage {
  const hindrance = hindranceTo(view, task);
  if (hindrance === 'node') return nodeTrouble(view, task);
  if (!isLive(task)) return { State: 'stopping', Detail: 'is stopping' };
  if (task.iteration !== undefined) return { State: 'waiting', Detail: 'is a job, and is left to finish' };
  if (goesLast(task)) return { State: 'waiting', Detail: 'is global, and stops last' };
  if (hindrance === 'paused-update') return pausedUpdate(view);
  const heir = heirOfMove(view);
  // A volume that is about to be handed over has no room elsewhere yet, and that is no fault.
  const trouble = heir?.handover ? undefined : troubleIn(view, scene, task.serial);
  if (trouble) return blocked(trouble.Kind === 'unplaced' ? 'has nowhere to go' : 'its replacement failed', trouble);
  if (hindrance) return waitFor('waits for the update to replace it', scene);
  if (heir && hasMovePermit(view)) return { State: 'moving', Detail: `its replacement is ${heir.status.state}` };
  return waitFor('waits for its turn', scene);
}

export function progressOfDrain(view: SlotView, task: Task, scene: Scene): TaskMove {
  const successor = wantedTasks(view).find(({ serial }) => serial > task.serial);
  return describeMove(view, task, successor?.nodeId, stageOf(view, task, scene));
}

export function progressOfRelocation(view: SlotView, relocation: Relocation, scene: Scene): TaskMove | undefined {
  const task = view.tasks.find(({ id }) => id === relocation.taskId);
  if (!task) return undefined;
  const at = (stage: Stage): TaskMove => describeMove(view, task, relocation.to, stage);
  if (relocation.givenUpAt !== undefined) {
    const Blocker = errorOf(view, failedTry(view, task), scene);
    const why = Blocker ? 'its replacement failed' : 'the new node had no room, or the service or a node changed';
    return at({ State: 'given-up', Detail: `stays, because ${why}`, Blocker });
  }
  if (isLive(task)) return at(stageOf(view, task, scene));
  const trouble = troubleIn(view, scene, task.serial);
  if (trouble) return at(blocked('its replacement failed', trouble));
  return at({ State: 'moving', Detail: `its replacement is ${view.tasks.at(-1)?.status.state}` });
}
