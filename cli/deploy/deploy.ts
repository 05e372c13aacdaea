import { type FinishRelease, needsRelease, Release } from '../../core/protocol/releases.ts';
import { Plan, type Stack, type Step } from '../../core/protocol/stacks.ts';
import { messageOf } from '../../core/util/log.ts';
import type { Standing, Target } from './judge.ts';
import { HeldLock } from './lock.ts';
import { planText } from './plan-text.ts';
import { look, rollOut, type Seen } from './rollout.ts';
import { ask, Ignored, persist, type Session, stackPath } from './session.ts';
import { type Source, Writer } from './writer.ts';

/** How long to try to record the outcome. */
const LAST_WORD_MS = 10_000;

export interface Settings {
  dryRun?: boolean;
  detach?: boolean;
  timeoutMs: number;
}

/** What a deploy or a rollback is to bring about. */
export interface Goal extends Source {
  prune: boolean;
  rollbackTo?: number;
  /** Changes the plan's steps by what only this command knows. */
  amend?(steps: Step[], seen: Seen): Promise<Step[]> | Step[];
}

export interface Result {
  Stack: string;
  /** `planned` is a dry run's. */
  Outcome: FinishRelease['Outcome'] | 'planned';
  /** Why it did not succeed. */
  Message?: string;
  /** Absent if there was nothing to change. */
  Release?: number;
  Plan?: Plan;
  Services: Standing[];
}

type Ending = FinishRelease & Pick<Result, 'Services'>;

/** The goal is worked out under the lock, so that it builds on any deploy that came first. */
export async function deploy(
  outer: Session,
  goalOf: (session: Session) => Promise<Goal>,
  settings: Settings,
): Promise<Result> {
  const lock = settings.dryRun ? undefined : await HeldLock.take(outer, settings.timeoutMs);
  const session = lock ? { ...outer, signal: AbortSignal.any([outer.signal, lock.lost]) } : outer;
  try {
    const goal = await goalOf(session);
    // This comes before the plan, so that any change which the plan may have missed is noticed.
    const seen = await look(session);
    const plan = await makePlan(session, goal, seen);
    const known = { Stack: session.name, Plan: plan, Services: [] };
    if (plan.Errors.length > 0) {
      return { ...known, Outcome: 'failed', Message: ['Nothing was changed.', ...plan.Errors].join('\n  ') };
    }
    if (!lock) return { ...known, Outcome: 'planned' };

    session.signal.throwIfAborted();
    const release = needsRelease(plan.Steps, lock.found) ? await begin(session, lock, goal, plan.Steps) : undefined;
    const targets = targetsOf(goal.stack, plan.Steps, seen);
    const ending = await carryOut(session, new Writer(session, lock, goal), plan.Steps, targets, settings).catch(
      (error): Ending => ({
        Outcome: session.signal.aborted ? 'interrupted' : 'failed',
        Message: messageOf(error),
        Services: [],
      }),
    );
    if (release && !lock.lost.aborted) await finish(session, lock, ending);
    return { ...known, ...ending, Release: release?.Number };
  } finally {
    await lock?.free();
  }
}

async function makePlan(session: Session, { stack, prune, amend }: Goal, seen: Seen): Promise<Plan> {
  const { name, reporter } = session;
  const body = { Stack: stack, Prune: prune };
  const plan = await ask(session, { method: 'POST', path: `${stackPath(name)}/plan`, body }, Plan);
  const Steps = (await amend?.(plan.Steps, seen)) ?? plan.Steps;
  if (plan.Errors.length === 0 || Steps.some(({ Action }) => Action !== 'keep'))
    reporter.say(planText(name, Steps, stack));
  for (const warning of plan.Warnings) reporter.warn(warning);
  return { ...plan, Steps };
}

function targetsOf({ Services }: Stack, steps: Step[], seen: Seen): Target[] {
  const dependencies = new Map(Services.map(({ Spec, DependsOn }) => [Spec.Name, DependsOn]));
  return steps
    .filter(({ Kind, Action }) => Kind === 'service' && Action !== 'remove')
    .map(({ Name, Action }) => {
      const found = seen.get(Name);
      return {
        name: Name,
        dependsOn: dependencies.get(Name) ?? [],
        write: Action === 'keep' ? 'none' : 'pending',
        expected: found && { ID: found.ID, Run: found.Run, Fingerprint: found.Fingerprint },
      };
    });
}

async function carryOut(
  session: Session,
  writer: Writer,
  steps: Step[],
  targets: Target[],
  settings: Settings,
): Promise<Ending> {
  const { timeoutMs, detach = false } = settings;
  // The plan puts removals last, unless other services need what they hold.
  const pruning = steps.slice(steps.findLastIndex(({ Action }) => Action !== 'remove') + 1);
  for (const step of steps.slice(0, steps.length - pruning.length)) {
    if (step.Kind !== 'service' || step.Action === 'remove') await writer.take(step);
  }
  const write = writer.writeService.bind(writer);
  const Services = await rollOut(session, { targets, write, timeoutMs, detach });

  // Without waiting, a deploy answers only for its own writes.
  const isInOrder = ({ State }: Standing, at: number): boolean => {
    const { write } = targets[at] ?? {};
    return detach ? write === 'none' || (write === 'done' && State !== 'failed') : State === 'converged';
  };
  if (!Services.every(isInOrder)) return { Outcome: 'failed', Message: whyNot(Services, timeoutMs), Services };
  for (const step of pruning) await writer.take(step);
  return { Outcome: detach ? 'detached' : 'succeeded', Services };
}

function whyNot(standings: Standing[], timeoutMs: number): string {
  const failures = standings
    .filter(({ State }) => State === 'failed')
    .map(({ Name, Message }) => `${Name}: ${Message}`);
  const late = standings.filter(({ State }) => State === 'converging' || State === 'due').map(({ Name }) => Name);
  const timeout = `Timed out after ${timeoutMs / 1000} s, waiting for ${late.join(', ')}`;
  return [...failures, ...(late.length > 0 ? [timeout] : [])].join('\n  ');
}

function begin(session: Session, lock: HeldLock, { stack, rollbackTo }: Goal, Steps: Step[]): Promise<Release> {
  const body = { Stack: stack, Steps, RollbackTo: rollbackTo };
  return ask(session, { method: 'POST', path: `${lock.path}/release`, body }, Release);
}

/** What became of the services stands, even if the history cannot be told. */
async function finish(session: Session, lock: HeldLock, { Outcome, Message }: Ending): Promise<void> {
  const tell = (): Promise<unknown> =>
    session.api.call({ method: 'POST', path: `${lock.path}/release/finish`, body: { Outcome, Message } }, Ignored);
  await persist(session, tell, LAST_WORD_MS).catch((error) =>
    session.reporter.warn(`The history will show this release as interrupted: ${messageOf(error)}`),
  );
}
