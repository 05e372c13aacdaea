import { checkOptions } from '../../../core/driver/clashes.ts';
import { BadOption, storedOptions } from '../../../core/driver/read-options.ts';
import type { ServiceSpec } from '../../../core/engine/service-spec.ts';
import { invalid } from '../../http/errors.ts';

export function checkDriverOptions(spec: ServiceSpec): void {
  try {
    checkOptions(spec);
  } catch (error) {
    throw error instanceof BadOption ? invalid(error.message) : error;
  }
}

/**
 * `docker stack deploy` puts a service that names no network on the stack's default one, and a stack file cannot say
 * otherwise. That network gives way to `network_mode`, which could else never be used in a stack.
 */
export function withoutImpliedNetwork(spec: ServiceSpec): { spec: ServiceSpec; warnings: string[] } {
  const { Networks = [], ...template } = spec.TaskTemplate ?? {};
  const stack = spec.Labels?.['com.docker.stack.namespace'];
  const isImplied = stack !== undefined && Networks.length === 1 && Networks[0]?.Target === `${stack}_default`;
  if (!isImplied || !storedOptions(template.ContainerSpec).network_mode) return { spec, warnings: [] };
  return {
    spec: { ...spec, TaskTemplate: template },
    warnings: [`${spec.Name} has starling.docker.network_mode, so it does not join ${stack}_default`],
  };
}
