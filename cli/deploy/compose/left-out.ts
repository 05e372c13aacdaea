import { z } from 'zod';
import { text } from '../../../core/engine/scalars.ts';
import type { Scope } from './scope.ts';

const Entries = z.record(text, z.record(text, z.unknown()).nullable()).default({});
const Declared = z.object({ volumes: Entries, secrets: Entries, configs: Entries });

/**
 * Before 2.27, Compose drops whatever it takes to be unused, cluster volumes included. `uninterpolated` is the output of
 * `config --no-interpolate`, which still names them.
 */
export function reportLeftOut({ project, findings }: Scope, uninterpolated: unknown): void {
  const declared = Declared.parse(uninterpolated);
  const mounts = Object.values(project.services ?? {}).flatMap(({ volumes = [] }) => volumes);
  for (const [key, volume] of Object.entries(declared.volumes)) {
    const isCluster =
      volume?.['x-cluster-spec'] || mounts.some(({ type, source }) => type === 'cluster' && source === key);
    if (isCluster && !project.volumes?.[key]) {
      findings.at('volumes', key).refuse('this Compose leaves cluster volumes out; install Compose 2.27 or later');
    }
  }
  for (const kind of ['secrets', 'configs'] as const) {
    for (const [key, file] of Object.entries(declared[kind])) {
      if (file?.external || project[kind]?.[key]) continue;
      findings.at(kind, key).warn('ignored: no service mounts it, so it takes Compose 2.27 or later');
    }
  }
}
