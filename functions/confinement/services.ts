import { storedOptions } from '../../core/driver/read-options.ts';
import type { ServiceSpec } from '../../core/engine/service-spec.ts';
import { fileReferences } from '../../core/engine/task-files.ts';
import { sameJson } from '../../core/util/collections.ts';
import { isJob, modeOf } from '../services/mode.ts';
import { canonical } from '../services/revision-of.ts';
import { withDefaults } from '../services/spec/defaults.ts';
import { aliasWarnings, isOnHost, judgeNetworks, judgeSharedNames, pinned, withoutShortAlias } from './attachments.ts';
import { type Holdings, heldAs } from './holdings.ts';
import { optionLabel, stackIn } from './labels.ts';
import { judgeMounts } from './mounts.ts';
import { exactly, judgeClaim, judgeIdentity, judgeName, judgeReference } from './names.ts';
import type { Refusal } from './refusal.ts';
import { closedFields } from './service-fields.ts';

const CONTAINER = 'TaskTemplate.ContainerSpec';

function judgeFiles(holdings: Holdings, { TaskTemplate }: ServiceSpec): Refusal[] {
  const mounted = fileReferences(TaskTemplate?.ContainerSpec).flatMap(({ kind, id, name }) => {
    const found = holdings[kind].find((file) => file.id === id);
    return judgeReference(holdings, `${CONTAINER}.${kind === 'secret' ? 'Secrets' : 'Configs'}`, name, found);
  });
  const { auth } = storedOptions(TaskTemplate?.ContainerSpec);
  if (auth === undefined) return mounted;
  // It is looked up at each pull, so the name must be the stack's as well as what has it now.
  const field = optionLabel('auth');
  const ofOwner = judgeReference(holdings, field, auth, heldAs(holdings.secret, auth));
  return [...mounted, ...(ofOwner.length > 0 ? ofOwner : judgeName(holdings, field, exactly(auth)))];
}

/** All that a container of this spec can reach and the token cannot. Code that runs in it would reach that too. */
export function judgeReach(holdings: Holdings, spec: ServiceSpec): Refusal[] {
  return [
    ...closedFields(spec),
    ...judgeFiles(holdings, spec),
    ...judgeMounts(holdings, spec),
    ...judgeNetworks(holdings, spec),
  ];
}

/** What an admin gave the service of its host. A node may keep some of it, as with a volume that binds a path. */
export function judgeGifts(holdings: Holdings, current: ServiceSpec): Refusal[] {
  const onHost: Refusal[] = isOnHost(holdings, current) ? [{ field: 'Networks', right: 'host.namespace' }] : [];
  return [...closedFields(current), ...onHost].map((refusal) => ({
    ...refusal,
    advice: 'an admin gave this to the service, so a deployer can only scale it',
  }));
}

/** Writing a job's spec again would run it. */
function onlyScales(current: ServiceSpec, wanted: ServiceSpec): boolean {
  const meaning = (spec: ServiceSpec): unknown => canonical({ ...withDefaults(spec), Mode: modeOf(spec) });
  return !isJob(modeOf(current)) && sameJson(meaning(current), meaning(wanted));
}

export interface Verdict {
  /** What to write, if nothing is refused. */
  spec: ServiceSpec;
  refusals: Refusal[];
  warnings: string[];
}

export function judgeService(holdings: Holdings, wanted: ServiceSpec, current?: ServiceSpec): Verdict {
  const identity = judgeIdentity(holdings, wanted, current && { stack: stackIn(current.Labels) });
  if (current && onlyScales(current, pinned(holdings, wanted)))
    return { spec: wanted, refusals: identity, warnings: [] };

  const spec = withoutShortAlias(holdings, wanted);
  const gifts = current ? judgeGifts(holdings, current) : [];
  if (gifts.length > 0) return { spec, refusals: [...identity, ...gifts], warnings: [] };
  const refusals = [
    ...identity,
    ...judgeReach(holdings, spec),
    ...judgeSharedNames(holdings, spec),
    ...judgeClaim(`${CONTAINER}.Labels`, spec.TaskTemplate?.ContainerSpec?.Labels, stackIn(spec.Labels)),
  ];
  return { spec, refusals, warnings: aliasWarnings(holdings, wanted, current) };
}
