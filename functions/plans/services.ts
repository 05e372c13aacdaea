import { storedOptions } from '../../core/driver/read-options.ts';
import type { ServiceSpec } from '../../core/engine/service-spec.ts';
import { type FileKind, fileReferences } from '../../core/engine/task-files.ts';
import { specToSend } from '../../core/protocol/stack-specs.ts';
import type { StackService, Step } from '../../core/protocol/stacks.ts';
import { isDefined, sum } from '../../core/util/collections.ts';
import { reachWarningsAmong } from '../networks/reach-warnings.ts';
import {
  type Attachable,
  attachedTo,
  attachmentsOf,
  checkTogether,
  noIngress,
  publishes,
} from '../networks/resolve.ts';
import { attachmentWarnings } from '../networks/service-warnings.ts';
import { demandOf, type Host } from '../scheduler/demand.ts';
import { isJob, modeOf } from '../services/mode.ts';
import { isWrittenWithoutRun } from '../services/on-demand.ts';
import type { Service } from '../services/records.ts';
import { revisionOf } from '../services/revision-of.ts';
import { isPaused } from '../services/runs.ts';
import { accept } from '../services/spec/accept.ts';
import { type Draft, meaningOf } from '../services/spec/inheritance.ts';
import { handleOf } from '../tasks/ids.ts';
import { candidatesFor, clusterMountsOf } from '../volumes/choose.ts';
import type { Volume } from '../volumes/records.ts';
import type { FileName } from './files.ts';
import { checkOwner, NEW_ID, named, type Planning, sameName } from './present.ts';
import { specChanges } from './spec-changes.ts';

/** What there will be for services to name. */
interface Provided extends Record<FileKind, FileName[]> {
  network: Attachable[];
  volume: Volume[];
}

export interface ServicePlan {
  wanted: StackService;
  step: Step;
  current?: Service;
  /** What would be stored. It is absent if nothing is to be written, or the spec is refused. */
  next?: Draft;
  /** How many of its present tasks on the host would be replaced. */
  replacedOn(host: Host): number;
}

export const tasksOn = ({ ledger }: Host, service: Service | undefined): number =>
  (service && ledger.active[handleOf(service.id)]) ?? 0;

export function planService(planning: Planning, wanted: StackService, provided: Provided): ServicePlan {
  const { present, findings } = planning;
  const { Name = '' } = wanted.Spec;
  const holder = present.services.find(({ spec }) => sameName(spec.Name, Name));
  const isOwn = holder && checkOwner(planning, `service ${Name}`, holder.spec.Labels, 'remove it, or rename yours');
  const current = isOwn ? holder : undefined;
  const next = draftOf(planning, wanted.Spec, current, provided);
  const step: Step = { Kind: 'service', Name, Action: current ? 'update' : 'create', ID: current?.id, Changes: [] };
  const unwritten = { wanted, step, current, replacedOn: () => 0 };
  if (!current) return { ...unwritten, next };
  const obstacle = obstacleToUpdate(current.spec, wanted.Spec);
  if (obstacle)
    findings.refuse(`service ${Name}`, `${obstacle}; run \`docker service rm ${Name}\` first, or rename it`);
  if (obstacle || !next) return unwritten;

  const Changes = specChanges(current.spec, next.spec, provided.network);
  // Writing the spec again is what resumes it.
  if (isPaused(current)) Changes.push({ Field: 'UpdateStatus', From: current.updateStatus?.state, To: 'resumed' });
  if (Changes.length === 0 && !present.failedJobs.has(current.id)) {
    return { ...unwritten, step: { ...step, Action: 'keep' } };
  }
  if (isWrittenWithoutRun(current, next.spec)) {
    return { ...unwritten, next, step: { ...step, Changes, Restarts: 0, OnDemand: true } };
  }
  const replacedOn = replacements(current, next);
  const replaced = Math.max(sum(present.hosts, replacedOn), present.outdated.get(current.id) ?? 0);
  const Restarts = Math.min(replaced, next.spec.Mode?.Replicated?.Replicas ?? Infinity);
  const Action = Changes.length > 0 ? 'update' : 'run';
  return { wanted, current, next, replacedOn, step: { ...step, Action, Changes, Restarts } };
}

function obstacleToUpdate(current: ServiceSpec, wanted: ServiceSpec): string | undefined {
  if (current.Name !== wanted.Name) return `it exists as ${current.Name}, and a service cannot be renamed`;
  const [from, to] = [modeOf(current), modeOf(wanted)];
  return from === to ? undefined : `its mode cannot change from ${from} to ${to}`;
}

/** The orchestrator's rule: a task stays if its shape is the same, and its node meets the new constraints. */
function replacements(current: Service, next: Draft): (host: Host) => number {
  const replacesAll = isJob(modeOf(next.spec)) || meaningOf(current) !== meaningOf(next);
  const { meetsConstraints } = demandOf(revisionOf(current.id, next, {}));
  return (host) => (replacesAll || !meetsConstraints(host.node) ? tasksOn(host, current) : 0);
}

/** Takes the spec through the checks and the changes of a real write. */
function draftOf(
  { present, findings }: Planning,
  given: ServiceSpec,
  current: Service | undefined,
  provided: Provided,
): Draft | undefined {
  const subject = `service ${given.Name}`;
  const refuseMissing = (kind: string, name: string): void =>
    findings.refuse(subject, `there is no ${kind} ${name}; create it with \`docker ${kind} create\`, or in the stack`);

  const container = given.TaskTemplate?.ContainerSpec;
  for (const { kind, name } of fileReferences(container)) if (!named(provided[kind], name)) refuseMissing(kind, name);
  const sent = specToSend(given, current?.spec, (kind, name) => named(provided[kind], name) ?? { id: NEW_ID, name });
  const accepted = findings.attempt(subject, () => accept({ value: sent, unknown: [] }, '', current?.spec));
  if (!accepted) return undefined;
  const { spec, warnings } = accepted;
  findings.warn(subject, ...warnings);

  const { auth } = storedOptions(container);
  if (auth !== undefined && !named(provided.secret, auth)) refuseMissing('secret', auth);
  const unmet = clusterMountsOf(spec.TaskTemplate).filter((mount) => !candidatesFor(mount, provided.volume).length);
  for (const { source } of unmet) refuseMissing('volume', source);

  const draft = findings.attempt(subject, () => {
    const found = attachmentsOf(spec).map(({ Target = '' }) => {
      const network = provided.network.find(({ id }) => id === Target) ?? named(provided.network, Target);
      if (!network) refuseMissing('network', Target);
      return network;
    });
    const ingress = publishes(spec) ? provided.network.find((network) => network.ingress) : undefined;
    if (publishes(spec) && !ingress) throw noIngress();
    if (!found.every(isDefined)) return undefined;
    checkTogether(found, spec);
    return attachedTo(spec, found, ingress);
  });
  findings.warn(subject, ...attachmentWarnings(draft?.spec.TaskTemplate?.Networks));
  const nodes = present.hosts.map(({ node }) => node);
  if (draft) findings.warn(subject, ...reachWarningsAmong(nodes, draft));
  return unmet.length === 0 ? draft : undefined;
}
