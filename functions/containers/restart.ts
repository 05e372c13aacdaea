import type { ServiceSpec, TaskTemplate } from '../../core/engine/service-spec.ts';
import { isWanted } from '../../core/engine/task-state.ts';
import type { Task } from '../tasks/records.ts';

const INSTEAD = '`docker service update --force` replaces its tasks';

/**
 * A task runs once, so to restart one is to stop its container and let the service replace it. That is refused
 * wherever the restart policy might leave the slot empty.
 */
export function whyNotRestarted(
  { status, desired }: Pick<Task, 'status' | 'desired'>,
  { RestartPolicy = {} }: TaskTemplate,
  { Mode }: Pick<ServiceSpec, 'Mode'>,
): string | undefined {
  const { Condition, MaxAttempts } = RestartPolicy;
  if (!isWanted(desired) || !['starting', 'running'].includes(status.state)) {
    return `its task is not running or is being stopped, and a task runs only once; ${INSTEAD}`;
  }
  if (Mode?.ReplicatedJob || Mode?.GlobalJob) return `its service is a job; ${INSTEAD}`;
  if ((Condition || 'any') !== 'any' || MaxAttempts) {
    return `a task runs only once, and its service's restart policy might not replace it; ${INSTEAD}`;
  }
  return undefined;
}
