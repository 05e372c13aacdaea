import { toMilliseconds } from '../../../core/engine/scalars.ts';
import type { UpdateConfig } from '../../../core/engine/service-spec.ts';
import type { Slot } from '../../tasks/records.ts';
import type { Group, GroupSpec, Pace, Service, UpdateStatus } from '../records.ts';
import { isPaused, startRollback } from '../runs.ts';
import { DEFAULT_UPDATE_CONFIG } from '../spec/defaults.ts';
import { spendBudget, spendOnMoves } from './budget.ts';

export interface RolloutDecision {
  service: Service;
  /** The slots that get a permit now. */
  granted: Slot[];
  wakeAt?: number;
}

const isRollingBack = ({ updateStatus }: Service): boolean => updateStatus?.state.startsWith('rollback') ?? false;

function configOf(service: Service): UpdateConfig {
  return (isRollingBack(service) ? service.spec.RollbackConfig : service.spec.UpdateConfig) ?? DEFAULT_UPDATE_CONFIG;
}

export function updateSpec(service: Service): GroupSpec['update'] {
  const { Order, Delay = 0, Monitor } = configOf(service);
  const delayMs = toMilliseconds(Delay);
  const monitorMs = toMilliseconds(Monitor || DEFAULT_UPDATE_CONFIG.Monitor);
  return {
    startFirst: Order === 'start-first',
    delayMs,
    monitorMs: delayMs >= monitorMs ? delayMs + 1000 : monitorMs,
    paused: isPaused(service),
  };
}

/** A move follows the update's settings, also after a rollback has put its own in their place. */
export function movesSpec(service: Service): Pace | undefined {
  if (!isRollingBack(service)) return undefined;
  const { startFirst, delayMs } = updateSpec({ ...service, updateStatus: undefined });
  return { startFirst, delayMs };
}

/** The slots that get a permit to move. A rollback is a repair, and has the budget to itself. */
export function decideMoves({ service, granted }: RolloutDecision, groups: Group[]): Slot[] {
  const isKnown = groups.every(({ status }) => status?.run === service.run);
  if (!isKnown || service.removed || service.updateStatus?.state === 'rollback_started') return [];
  return spendOnMoves(groups, granted, (service.spec.UpdateConfig ?? DEFAULT_UPDATE_CONFIG).Parallelism);
}

/** Moves an update on, from what the groups say of the present run. `obstacle` is why it cannot be rolled back. */
export function decideRollout(service: Service, groups: Group[], now: number, obstacle?: string): RolloutDecision {
  const unchanged = { service, granted: [] };
  if (isPaused(service) || groups.some(({ status }) => status?.run !== service.run)) return unchanged;

  const { Parallelism, FailureAction, MaxFailureRatio = 0 } = configOf(service);
  const { outstanding, granted } = spendBudget(groups, Parallelism);
  const underWay = service.updateStatus !== undefined && service.updateStatus.completedAt === undefined;
  if (!underWay && outstanding === 0) return unchanged;

  const status = underWay && service.updateStatus ? service.updateStatus : started(service, now);
  const slots = status.slots ?? Math.max(service.updateStatus?.slots ?? 0, outstanding);
  const withStatus = (fields: Partial<UpdateStatus>): Service => ({
    ...service,
    updateStatus: { ...status, slots, ...fields },
  });

  const failures = groups.flatMap(({ rollout }) => rollout.failures).sort((a, b) => a.at - b.at);
  const culprit = failures.at(-1)?.taskId;
  if (culprit && FailureAction !== 'continue' && failures.length / Math.max(slots, 1) > MaxFailureRatio) {
    return { service: afterFailure(withStatus({}), status, FailureAction, culprit, now, obstacle), granted: [] };
  }

  if (outstanding > 0) return { service: withStatus({}), granted };

  const lastSettledAt = groups.reduce((last, { rollout }) => Math.max(last, rollout.settledAt ?? 0), 0);
  const wakeAt = lastSettledAt + updateSpec(service).monitorMs;
  if (lastSettledAt > 0 && wakeAt > now) return { service: withStatus({}), granted: [], wakeAt };
  const done = isRollingBack(service)
    ? ({ state: 'rollback_completed', message: 'rollback completed' } as const)
    : ({ state: 'completed', message: 'update completed' } as const);
  return { service: withStatus({ ...done, completedAt: now }), granted: [] };
}

/** A finished run starts again if a slot turns up that it had to leave, such as one on a paused node. */
function started(service: Service, now: number): UpdateStatus {
  return isRollingBack(service)
    ? { state: 'rollback_started', message: 'rollback in progress', startedAt: now }
    : { state: 'updating', message: 'update in progress', startedAt: now };
}

function afterFailure(
  service: Service,
  status: UpdateStatus,
  action: string | undefined,
  taskId: string,
  now: number,
  obstacle: string | undefined,
): Service {
  const cause = `due to failure or early termination of task ${taskId}`;
  const rollingBack = isRollingBack(service);
  if (action === 'rollback' && !rollingBack && service.previous && !obstacle) {
    const rollback = { message: `update rolled back ${cause}`, startedAt: status.startedAt };
    return startRollback(service, service.previous, 'controller', rollback, now);
  }
  const message = `${rollingBack && action === 'rollback' ? 'rollback' : 'update'} paused ${cause}${obstacle ? `; cannot roll back: ${obstacle}` : ''}`;
  return { ...service, updateStatus: { ...status, state: rollingBack ? 'rollback_paused' : 'paused', message } };
}
