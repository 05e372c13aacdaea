import {
  type Distribution,
  familiarName,
  type Pin,
  pinFrom,
  unpinnedWarning,
  withPin,
} from '../../../core/engine/image-pin.ts';
import { parseImageReference } from '../../../core/engine/image-reference.ts';
import type { ServiceReply, ServiceUpdated, ShownSpec } from '../../../core/engine/replies.ts';
import type { FieldChange } from '../../../core/protocol/stacks.ts';
import { call, path, Refusal, withQuery } from '../../api/client.ts';
import { differences } from './differences.ts';

export interface Written {
  warnings: string[];
  /** Nothing was written, since someone else had changed the service like this. */
  overtakenBy?: FieldChange[];
}

/** Writes at the version that the user saw. With no login in the request, the server keeps the stored one. */
export async function update(seen: ServiceReply, spec: ShownSpec, rollback?: 'previous'): Promise<Written> {
  const address = path`/services/${seen.ID}`;
  try {
    const query = { version: seen.Version.Index, rollback };
    const { Warnings } = await call<ServiceUpdated>('POST', withQuery(`${address}/update`, query), spec);
    return { warnings: Warnings ?? [] };
  } catch (error) {
    // As in Swarm, only the words tell this refusal from others.
    if (!(error instanceof Refusal && error.message.includes('update out of sequence'))) throw error;
    const present = await call<ServiceReply>('GET', address);
    if (present.Version.Index === seen.Version.Index) throw error;
    const overtakenBy = [
      ...differences(seen.Spec, present.Spec),
      ...(rollback ? differences(seen.PreviousSpec, present.PreviousSpec, ['PreviousSpec']) : []),
    ];
    // A rollout moves the version too, as it begins and ends. That leaves nothing to overwrite.
    return overtakenBy.length > 0 ? { warnings: [], overtakenBy } : update(present, spec, rollback);
  }
}

export const scale = (seen: ServiceReply, Replicas: number): Promise<Written> =>
  update(seen, { ...seen.Spec, Mode: { Replicated: { Replicas } } });

export function restart(seen: ServiceReply): Promise<Written> {
  const { TaskTemplate: template } = seen.Spec;
  return update(seen, { ...seen.Spec, TaskTemplate: { ...template, ForceUpdate: (template.ForceUpdate ?? 0) + 1 } });
}

async function lookUp({ ID }: ServiceReply, image: string): Promise<Pin & { warning?: string }> {
  try {
    return pinFrom(image, await call<Distribution>('GET', path`/starling/services/${ID}/distribution?image=${image}`));
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return { image, warning: image.includes('@') ? undefined : unpinnedWarning(image, error.message) };
  }
}

export async function changeImage(seen: ServiceReply, given: string): Promise<Written> {
  if (!parseImageReference(given)) {
    throw new Error(`"${given}" is not an image. Give [REGISTRY/]NAME[:TAG][@DIGEST], with the name in lower case.`);
  }
  const { warning, ...pin } = await lookUp(seen, familiarName(given));
  const written = await update(seen, withPin(seen.Spec, pin));
  return warning ? { ...written, warnings: [warning, ...written.warnings] } : written;
}
