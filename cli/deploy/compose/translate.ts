import { createHash } from 'node:crypto';
import type { FileKind } from '../../../core/engine/task-files.ts';
import type { Stack, StackFile } from '../../../core/protocol/stacks.ts';
import { clusterVolumes } from './cluster-volumes.ts';
import { stackNetworks } from './networks.ts';
import { fullName, type Scope, stackLabels } from './scope.ts';
import { stackService } from './service.ts';
import type { Spelling } from './spellings.ts';

/** Of the secrets and configs that the stack creates, by full name. */
export type Contents = Record<FileKind, Map<string, Buffer>>;

export function translate(scope: Scope, contents: Contents, spellingOf: (service: string) => Spelling): Stack {
  const Services = Object.entries(scope.project.services ?? {}).map(([key, service]) =>
    stackService(service, { ...scope, key, spelling: spellingOf(key), findings: scope.findings.at('services', key) }),
  );
  if (Services.length === 0) scope.findings.at('services').refuse('there are none; add one, or turn a profile on');
  const joined = Services.flatMap(({ Spec }) => Spec.TaskTemplate?.Networks ?? []).map(({ Target }) => Target);
  return {
    Networks: stackNetworks(scope, new Set(joined)),
    Volumes: clusterVolumes(scope),
    Secrets: stackFiles(scope, 'secret', contents),
    Configs: stackFiles(scope, 'config', contents),
    Services,
  };
}

function stackFiles(scope: Scope, kind: FileKind, contents: Contents): StackFile[] {
  return Object.entries(scope.project[`${kind}s`] ?? {}).flatMap(([key, { external, labels, template_driver }]) => {
    const Name = fullName(scope, `${kind}s`, key);
    const content = contents[kind].get(Name);
    if (external || !content) return [];
    return {
      Name,
      Labels: stackLabels(scope, labels),
      Templating: template_driver ? { Name: template_driver } : undefined,
      Sha256: createHash('sha256').update(content).digest('hex'),
    };
  });
}
