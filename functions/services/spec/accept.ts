import type { ServiceSpec } from '../../../core/engine/service-spec.ts';
import type { Body } from '../../http/body.ts';
import { countWarnings, withCountKept } from '../autoscaled.ts';
import { checkSpec, completeSpec } from './check-spec.ts';
import { withoutImpliedNetwork } from './driver-options.ts';

export const leftOut = (path: string): string => `${path} is not a field that Starling knows, and was left out`;

/** The spec to write, with what to tell its sender. Throws on one that is refused. */
export function accept(
  body: Body<ServiceSpec>,
  name: string,
  current?: ServiceSpec,
): { spec: ServiceSpec; warnings: string[] } {
  const { spec, warnings: implied } = withoutImpliedNetwork(completeSpec(body.value, name));
  const warnings = [...checkSpec(spec, current), ...implied, ...body.unknown.map(leftOut)];
  const kept = withCountKept(spec, current);
  // The CLI sends a count for a new service whether or not its user gave one.
  return { spec: kept, warnings: current ? [...warnings, ...countWarnings(body.value, kept)] : warnings };
}
