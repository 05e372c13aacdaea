import type { ServiceProgress } from '../../core/protocol/progress.ts';
import type { Dependency } from '../../core/protocol/stacks.ts';

/** What a deploy knows of one of its services. */
export interface Target {
  name: string;
  dependsOn: Dependency[];
  write: 'none' | 'pending' | 'done';
  /** The run that the deploy found, and then the one that it began. Absent until a new service is made. */
  expected?: Pick<ServiceProgress, 'ID' | 'Run'> & { Fingerprint?: string };
  /** Why the control plane would not take the write. */
  refusal?: string;
}

export interface Standing {
  Name: string;
  /** `held` waits for a dependency, `due` is to be written now, and `skipped` is left as it was. */
  State: 'held' | 'due' | 'converging' | 'converged' | 'failed' | 'skipped';
  Message: string;
}

type Verdict = Omit<Standing, 'Name'>;

const AWAITED: Record<Dependency['Condition'], string> = {
  service_started: 'start',
  service_healthy: 'be healthy',
  service_completed_successfully: 'complete',
};

/** Where each service stands. A target comes after those that it depends on. */
export function judge(targets: Target[], seen: ReadonlyMap<string, ServiceProgress>): Standing[] {
  const verdicts = new Map<string, Verdict>();
  for (const target of targets) {
    const progress = seen.get(target.name);
    const own = ofService(target, progress);
    const wait = target.write === 'done' || own.State === 'failed' ? undefined : ofDependencies(target, verdicts, seen);
    verdicts.set(target.name, wait ?? own);
  }
  return [...verdicts].map(([Name, verdict]) => ({ Name, ...verdict }));
}

/** An unchanged service waits too, so that those which depend on it wait for what it depends on. */
function ofDependencies(
  { dependsOn }: Target,
  verdicts: ReadonlyMap<string, Verdict>,
  seen: ReadonlyMap<string, ServiceProgress>,
): Verdict | undefined {
  const stateOf = ({ Service }: Dependency): Standing['State'] => verdicts.get(Service)?.State ?? 'converged';
  const lost = dependsOn.find((each) => stateOf(each) === 'failed' || stateOf(each) === 'skipped');
  if (lost) {
    return { State: 'skipped', Message: `left as it was, since ${lost.Service} did not ${AWAITED[lost.Condition]}` };
  }
  const hasStarted = (dependency: Dependency): boolean => {
    const progress = seen.get(dependency.Service);
    if (!progress || stateOf(dependency) !== 'converging' || isRolledBack(progress)) return false;
    return progress.Started >= progress.Wanted;
  };
  const unmet = dependsOn.find(
    (each) => stateOf(each) !== 'converged' && !(each.Condition === 'service_started' && hasStarted(each)),
  );
  return unmet && { State: 'held', Message: `waits for ${unmet.Service} to ${AWAITED[unmet.Condition]}` };
}

const isRolledBack = ({ Update }: ServiceProgress): boolean => Update?.State.startsWith('rollback') ?? false;
const failed = (Message: string): Verdict => ({ State: 'failed', Message });

function ofService({ write, expected, refusal }: Target, progress: ServiceProgress | undefined): Verdict {
  const due: Verdict = { State: 'due', Message: 'is next' };
  if (refusal !== undefined) return failed(`was refused: ${refusal}`);
  if (!progress) return expected || write !== 'pending' ? failed('was removed during the deploy') : due;
  if (progress.ID !== expected?.ID) return failed('was created by another request during the deploy; deploy again');

  // Its runs come and go with its schedule, and none is the deploy's.
  if (progress.OnDemand) return write === 'pending' ? due : { State: 'converged', Message: 'is not run by a deploy' };

  // An update's status belongs to its run, so one from before the deploy is never taken for the deploy's own.
  if (progress.Run !== expected.Run && progress.Fingerprint !== expected.Fingerprint) {
    if (write === 'pending' || !isRolledBack(progress))
      return failed('was changed by another request during the deploy; deploy again');
    if (progress.Update?.State === 'rollback_started') return { State: 'converging', Message: 'is rolling back' };
    return failed(progress.Update?.State === 'rollback_paused' ? 'failed, and so did its rollback' : 'was rolled back');
  }
  if (write === 'pending') {
    // A write whose reply was lost may have started it, and another would cut that run short.
    const hasRerun = progress.IsJob && progress.Run !== expected.Run;
    return hasRerun ? failed('was run by another request during the deploy; deploy again') : due;
  }
  if (progress.Update?.State.endsWith('paused') && (write === 'done' || progress.State === 'failed')) {
    return failed(progress.Update.Message);
  }
  return ofTasks(progress);
}

function ofTasks({ State, Ready, Wanted, IsJob, Obstacle }: ServiceProgress): Verdict {
  const counts = `${Ready}/${Wanted} ${IsJob ? 'completed' : 'ready'}`;
  if (State === 'converged') return { State, Message: counts };
  if (State === 'monitoring') return { State: 'converging', Message: `${counts}, checking that they last` };
  const remark = Obstacle ?? (Ready >= Wanted ? 'Other tasks are stopping.' : undefined);
  return { State, Message: remark ? `${counts}. ${remark}` : counts };
}
