import type { ServiceSpec } from '../../core/engine/service-spec.ts';
import type { FieldChange } from '../../core/protocol/stacks.ts';
import type { Attachable } from '../networks/resolve.ts';
import { withDefaults } from '../services/spec/defaults.ts';
import { changesBetween, Keyed } from './changes.ts';

/** What differs between two stored specs. There is nothing exactly when they mean the same. */
export function specChanges(before: ServiceSpec, after: ServiceSpec, networks: Attachable[]): FieldChange[] {
  return changesBetween(outlineOf(before, networks), outlineOf(after, networks));
}

const keyed = <T>(list: T[] | undefined, entryOf: (item: T) => [string, unknown]): Keyed =>
  new Keyed((list ?? []).map(entryOf));

/** A variable with no `=` is not the same as an empty one. */
const variables = (list: string[] | undefined): Keyed => keyed(list, (entry) => [entry.replace(/=.*/s, ''), entry]);

/** The whole spec, under the shortest names that are still clear. */
function outlineOf(spec: ServiceSpec, networks: Attachable[]): object {
  const { TaskTemplate = {}, Mode, EndpointSpec, Networks: _, ...service } = withDefaults(spec);
  const { ContainerSpec = {}, PluginSpec, Networks, ...template } = TaskTemplate;
  const { Labels, Env, Mounts, Secrets, Configs, Ulimits, ...container } = ContainerSpec;
  const nameOf = (target = ''): string => networks.find(({ id }) => id === target)?.name ?? target;
  return {
    ...container,
    ...Mode?.Replicated,
    ...Mode?.ReplicatedJob,
    Env: variables(Env),
    Mounts: keyed(Mounts, ({ Target = '', ...mount }) => [Target, mount]),
    Secrets: keyed(Secrets, ({ SecretName = '', SecretID, File }) => [SecretName, { Version: SecretID, File }]),
    Configs: keyed(Configs, ({ ConfigName = '', ConfigID, File }) => [ConfigName, { Version: ConfigID, File }]),
    Ulimits: keyed(Ulimits, ({ Name = '', ...limits }) => [Name, limits]),
    Ports: keyed(EndpointSpec?.Ports, ({ TargetPort, Protocol, ...port }) => [`${TargetPort}/${Protocol}`, port]),
    Endpoint: { Mode: EndpointSpec?.Mode },
    Networks: keyed(Networks, ({ Target, ...attachment }) => [nameOf(Target), attachment]),
    Plugin: { ...PluginSpec, Env: variables(PluginSpec?.Env) },
    ...template,
    Container: { Labels },
    ...service,
  };
}
