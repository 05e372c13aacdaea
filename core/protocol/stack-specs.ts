import type { ServiceSpec } from '../engine/service-spec.ts';
import type { FileKind } from '../engine/task-files.ts';

/**
 * A stack's service as it is written, and so as it is planned: its secrets and configs get their IDs, and it keeps the
 * `ForceUpdate` that it has, since a change to that would replace every task.
 */
export function specToSend(
  spec: ServiceSpec,
  current: { TaskTemplate?: { ForceUpdate?: number } } | undefined,
  find: (kind: FileKind, name: string) => { id: string; name: string },
): ServiceSpec {
  const container = spec.TaskTemplate?.ContainerSpec;
  const ContainerSpec = container && {
    ...container,
    Secrets: container.Secrets?.map((reference) => {
      const { id, name } = find('secret', reference.SecretName ?? '');
      return { ...reference, SecretID: id, SecretName: name };
    }),
    Configs: container.Configs?.map((reference) => {
      const { id, name } = find('config', reference.ConfigName ?? '');
      return { ...reference, ConfigID: id, ConfigName: name };
    }),
  };
  const ForceUpdate = current?.TaskTemplate?.ForceUpdate;
  return { ...spec, TaskTemplate: { ...spec.TaskTemplate, ContainerSpec, ForceUpdate } };
}
