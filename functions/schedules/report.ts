import { isBefore, isTerminal } from '../../core/engine/task-state.ts';
import type { RunReport } from '../../core/protocol/runs.ts';
import { progressOfTasks } from '../diagnosis/progress.ts';
import type { ServiceState } from '../diagnosis/state.ts';
import { hasFailed } from '../diagnosis/task.ts';
import type { RunState } from './outcome.ts';

/** `present` must have been read before the tasks, so that a run which has ended shows all of them. */
export function reportOf(state: ServiceState, run: number, present: RunState): RunReport {
  const own = state.tasks
    .filter(({ task }) => task.iteration === run)
    .sort((a, b) => a.task.createdAt - b.task.createdAt);
  const started = own.filter(({ task }) => task.status.container?.id && !isBefore(task.status.state, 'running'));
  const { last } = state.service.schedule ?? {};
  const progress = state.service.run === run ? progressOfTasks(state) : undefined;

  const stateOf = (): RunReport['State'] => {
    if (last?.run === run) return last.result;
    if (!progress || present === 'resting') return 'replaced';
    const isFailing = present === 'running' && progress.State === 'failed' && !own.some(({ task }) => task.exhausted);
    return isFailing ? 'failing' : present;
  };
  return {
    State: stateOf(),
    Obstacle: progress?.Obstacle,
    ExitCode: started.findLast(hasFailed)?.task.status.container?.exitCode,
    Tasks: started.map(({ task }) => ({ ID: task.id, HasEnded: isTerminal(task.status.state) })),
  };
}
