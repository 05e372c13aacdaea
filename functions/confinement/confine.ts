import type { ServiceSpec } from '../../core/engine/service-spec.ts';
import type { FileKind } from '../../core/engine/task-files.ts';
import type { BeginRelease } from '../../core/protocol/releases.ts';
import { STACK_LABEL } from '../../core/protocol/stacks.ts';
import { scopeOf } from '../access/scope.ts';
import type { Confinement, WrittenSpec } from '../http/confinement.ts';
import { notFound } from '../http/errors.ts';
import type { Call } from '../http/route.ts';
import type { ServicesContext } from '../services/context.ts';
import { retrying } from '../store/store.ts';
import { taskKey } from '../tasks/records.ts';
import { pinned } from './attachments.ts';
import { type Holdings, heldAs } from './holdings.ts';
import { stackIn } from './labels.ts';
import { judgeObject } from './objects.ts';
import { readHoldings } from './reads.ts';
import { explain, type Refusal, refuse } from './refusal.ts';
import { judgeGifts, judgeReach, judgeService } from './services.ts';
import { asWritten, judgeStack } from './stacks.ts';

// What routes call. Each reads the cluster, asks the rules, and throws a 403 with their refusals.

async function enforce(context: ServicesContext, c: Call, rules: (holdings: Holdings) => Refusal[]): Promise<void> {
  const holdings = await readHoldings(context, c);
  if (holdings) refuse(rules(holdings).map(explain));
}

/** For the features that this one builds on, and which so cannot import it. */
export function confinementOf(context: ServicesContext): Confinement {
  return {
    async service(c, wanted, current) {
      const holdings = await readHoldings(context, c);
      if (!holdings) return { spec: wanted, warnings: [] };
      const { spec, refusals, warnings } = judgeService(holdings, wanted, current);
      refuse(refusals.map(explain));
      return { spec: pinned(holdings, spec), warnings };
    },
    serviceRemoval: (c, current) => enforce(context, c, (holdings) => judgeGifts(holdings, current)),
    object: (c, kind, wanted, current) =>
      enforce(context, c, (holdings) =>
        judgeObject(holdings, kind, wanted, current && { stack: stackIn(current.labels) }),
      ),
  };
}

export function confineRun(context: ServicesContext, c: Call, job: ServiceSpec): Promise<void> {
  return enforce(context, c, (holdings) => judgeReach(holdings, job));
}

/** An admin may roll back to a release, so it holds only what its author could write. */
export async function confineRelease(context: ServicesContext, c: Call, request: BeginRelease): Promise<BeginRelease> {
  const holdings = await readHoldings(context, c);
  if (!holdings) return request;
  refuse(judgeStack(holdings, request.Stack, request.Steps));
  return { ...request, Stack: asWritten(holdings, request.Stack) };
}

export function confineRotation(
  context: ServicesContext,
  c: Call,
  { kind, stack }: { kind: FileKind; stack: string },
  file: WrittenSpec,
): Promise<void> {
  const wanted = { ...file, Labels: { ...file.Labels, [STACK_LABEL]: stack } };
  return enforce(context, c, (holdings) => judgeObject(holdings, kind, wanted, heldAs(holdings[kind], file.Name)));
}

/** For exec, copies, signals and forwarded ports. A task is judged by its own spec, which may be older than its service's. */
export async function confineEntry(context: ServicesContext, c: Call, taskIds: string[]): Promise<void> {
  const holdings = await readHoldings(context, c);
  if (!holdings) return;
  const revisions = await retrying(context, async () => {
    const tasks = (await context.store.getMany(taskIds.map(taskKey))).map((stored, at) => {
      if (!stored) throw notFound('task', taskIds[at] ?? '');
      return stored.value;
    });
    return new Set(tasks.map(await context.revisions.load(tasks)));
  });
  for (const { serviceName: Name, serviceLabels, template } of revisions) {
    // The log driver may be the cluster's default, and is out of a container's reach.
    const TaskTemplate = { ...template, LogDriver: undefined };
    const refusals = judgeReach(holdings, { Name, Labels: serviceLabels, TaskTemplate });
    refuse(refusals.map(({ field, right }) => explain({ field, right, advice: `only an admin may enter ${Name}` })));
  }
}

/** For an option of a request that acts on the host. */
export function confineOption(c: Call, field: string): void {
  if (scopeOf(c.get('principal'))) refuse([explain({ field, right: 'host.privilege' })]);
}
