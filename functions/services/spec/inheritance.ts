import type { ServiceSpec, TaskTemplate } from '../../../core/engine/service-spec.ts';
import { isZero } from '../../http/body.ts';
import type { ServicesContext } from '../context.ts';
import type { ResolvedSpec } from '../records.ts';
import { shapeOf } from '../revision-of.ts';
import { runtimeOf, withDefaults } from './defaults.ts';

export type Draft = Pick<ResolvedSpec, 'spec' | 'networks'>;

export const meaningOf = ({ spec, networks }: Draft): string => shapeOf({ spec: withDefaults(spec), networks });

/** A spec that only spells out a default, or leaves one out, hashes differently and must restart nothing. */
export async function shapeToKeep(
  { revisions }: ServicesContext,
  serviceId: string,
  draft: Draft,
  earlier: ResolvedSpec[],
): Promise<string | undefined> {
  const same = earlier.find((resolved) => meaningOf(resolved) === meaningOf(draft));
  if (!same) return undefined;
  const owner = { serviceId, revision: same.revision };
  return (await revisions.load([owner]))(owner).shape;
}

/** The cluster's, for containers whose service names none. */
export async function defaultLogDriver(
  { cluster }: ServicesContext,
  { TaskTemplate: template }: ServiceSpec,
): Promise<TaskTemplate['LogDriver']> {
  if (runtimeOf(template) !== 'container' || !isZero(template?.LogDriver)) return undefined;
  return (await cluster.read()).value.logDriver;
}
