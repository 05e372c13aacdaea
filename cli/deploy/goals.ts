import { z } from 'zod';
import type { ServiceProgress } from '../../core/protocol/progress.ts';
import { Release, ReleaseDetail } from '../../core/protocol/releases.ts';
import type { Stack, Step } from '../../core/protocol/stacks.ts';
import type { ResolveImage } from '../options/deploy.ts';
import type { Goal } from './deploy.ts';
import { imageOf, pinImages } from './images.ts';
import type { Logins } from './logins.ts';
import { isOfJob } from './plan-text.ts';
import type { Seen } from './rollout.ts';
import { ask, type Session, stackPath } from './session.ts';
import type { Source } from './writer.ts';

interface FileChoices {
  resolveImage: ResolveImage;
  prune?: boolean;
}

interface RollbackChoices {
  to?: number;
  skipJobs?: boolean;
  logins?: Logins;
}

export async function goalOfFile(session: Session, source: Source, choices: FileChoices): Promise<Goal> {
  return {
    ...source,
    stack: await pinImages(session, source.stack, choices.resolveImage, source.logins),
    prune: choices.prune ?? false,
    amend: (steps, seen) => withLogins(source, steps, seen),
  };
}

/** A login is no part of a spec, so the plan keeps a service that only needs one to pull its image. */
async function withLogins({ stack, logins }: Source, steps: Step[], seen: Seen): Promise<Step[]> {
  const needsLogin = ({ State, HasLogin, IsJob }: ServiceProgress): boolean =>
    State === 'failed' || (!HasLogin && !IsJob);
  const lacking = new Set<string | undefined>();
  for (const { Spec } of stack.Services) {
    const progress = seen.get(Spec.Name ?? '');
    const login = await logins?.(imageOf(Spec));
    if (login && progress && needsLogin(progress)) lacking.add(Spec.Name);
  }
  return steps.map((step) =>
    step.Kind === 'service' && step.Action === 'keep' && lacking.has(step.Name)
      ? { ...step, Action: 'update', Changes: [{ Field: 'the registry login' }] }
      : step,
  );
}

export async function goalOfRollback(session: Session, { to, skipJobs, logins }: RollbackChoices): Promise<Goal> {
  const { name, reporter } = session;
  const path = `${stackPath(name)}/releases`;
  const number = to ?? lastGoodRelease(name, await ask(session, { path }, z.array(Release)));
  const { Stack, Outcome } = await ask(session, { path: `${path}/${number}` }, ReleaseDetail);
  reporter.say(`Rolling ${name} back to release ${number}.`);
  if (Outcome !== 'succeeded') reporter.warn(`The outcome of release ${number} was "${Outcome}".`);

  const amend = (steps: Step[], seen: Seen): Step[] => {
    if (skipJobs) return withoutJobs(steps, Stack, seen);
    for (const { Name } of steps.filter((step) => isOfJob(step, Stack) && step.Action !== 'keep' && !step.OnDemand)) {
      reporter.warn(`The job ${Name} will run again, as release ${number} had it. --skip-jobs leaves it as it is.`);
    }
    return steps;
  };
  return { stack: Stack, logins, prune: true, rollbackTo: number, amend };
}

/** A job that stays as it is may still use a secret or config that the release lacked, so those stay too. */
function withoutJobs(steps: Step[], stack: Stack, seen: Seen): Step[] {
  const isJob = (step: Step): boolean =>
    isOfJob(step, stack) || (step.Kind === 'service' && !!seen.get(step.Name)?.IsJob);
  const sparesJob = steps.some((step) => isJob(step) && step.Action !== 'keep');
  return steps.filter((step) => !isJob(step) && !(sparesJob && step.Kind !== 'service' && step.Action === 'remove'));
}

/** The last that succeeded, before the current one. */
function lastGoodRelease(stack: string, history: Release[]): number {
  const found = history.slice(0, -1).findLast(({ Outcome }) => Outcome === 'succeeded');
  if (found) return found.Number;
  if (history.length === 0) throw new Error(`${stack} has no releases. Only "starling deploy" makes them.`);
  throw new Error(`No earlier release of ${stack} succeeded. Choose one from "starling history ${stack}" with --to.`);
}
