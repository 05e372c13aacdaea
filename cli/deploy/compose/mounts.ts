import { sep } from 'node:path';
import { size } from '../../../core/driver/values.ts';
import type { Mount } from '../../../core/engine/container-spec.ts';
import type { Findings } from './findings.ts';
import type { Service, ServiceVolume } from './project.ts';
import { fullName, type Scope, type ServiceScope, stackLabels } from './scope.ts';
import { writtenMount } from './spellings.ts';
import { fileMode, sortedBy, unlessEmpty } from './values.ts';

const RECURSION = {
  enabled: {},
  disabled: { NonRecursive: true },
  writable: { ReadOnlyNonRecursive: true },
  readonly: { ReadOnlyForceRecursive: true },
};

/** How an engine mounts every tmpfs. */
const TMPFS_DEFAULTS = ['', 'rw', 'noexec', 'nosuid', 'nodev'];

export function mounts({ volumes = [], tmpfs = [] }: Service, scope: ServiceScope): Mount[] | undefined {
  const listed = volumes.map((volume, at) => ({
    Type: volume.type,
    Source: volume.source,
    Target: writtenMount(scope.spelling, volume.target ?? '')?.target ?? volume.target,
    ReadOnly: volume.read_only,
    Consistency: volume.consistency,
    ...ofType(volume, { ...scope, findings: scope.findings.at('volumes', at) }),
  }));
  return unlessEmpty([
    ...(scope.spelling.isMerged ? sortedBy(listed, ({ Target }) => Target) : listed),
    ...tmpfs.map((entry, at) => shortTmpfs(entry, scope.findings.at('tmpfs', at))),
  ]);
}

function ofType(volume: ServiceVolume, scope: ServiceScope): Mount {
  const { type = 'volume', source = '', tmpfs, image } = volume;
  for (const other of ['bind', 'volume', 'tmpfs', 'image'] as const) {
    if (other !== type && unlessEmpty(volume[other])) {
      scope.findings.at(other).refuse(`these options do not apply to a mount of type ${type}; remove them`);
    }
  }
  switch (type) {
    case 'bind':
      return bindMount(volume, scope);
    case 'tmpfs':
      return { TmpfsOptions: tmpfs && { SizeBytes: tmpfs.size, Mode: tmpfs.mode } };
    case 'image':
      return { ImageOptions: image && { Subpath: image.subpath } };
    case 'cluster':
      return clusterMount(source, scope);
    case 'volume':
      return scope.project.volumes?.[source]?.['x-cluster-spec']
        ? ofType({ ...volume, type: 'cluster' }, scope)
        : volumeMount(volume, scope);
  }
}

function bindMount({ source = '', target = '', bind = {} }: ServiceVolume, scope: ServiceScope): Mount {
  const written = writtenMount(scope.spelling, target);
  if (/^[.~]/.test(written?.source ?? '') || `${source}${sep}`.startsWith(`${scope.directory}${sep}`)) {
    scope.findings.warn(
      `${source} is not copied from this machine, and must exist on the task's node; use a config for a file, or a volume for data`,
    );
  }
  const options = {
    Propagation: bind.propagation,
    // Compose sets this for every short entry, where `docker stack deploy` does not.
    CreateMountpoint: written?.bind?.create_host_path === true || undefined,
    ...RECURSION[bind.recursive ?? 'enabled'],
  };
  return { BindOptions: written?.bind ? options : unlessEmpty(options) };
}

function clusterMount(source: string, scope: Scope): Mount {
  if (source.startsWith('group:')) return { Type: 'cluster', ClusterOptions: {} };
  if (!scope.project.volumes?.[source]) scope.findings.refuse(`define ${source} under the file's volumes`);
  return { Type: 'cluster', Source: fullName(scope, 'volumes', source), ClusterOptions: {} };
}

function volumeMount({ source, volume = {} }: ServiceVolume, scope: Scope): Mount {
  const own = { NoCopy: volume.nocopy, Subpath: volume.subpath, Labels: volume.labels };
  if (!source) return { VolumeOptions: unlessEmpty(own) };
  const { external, labels, driver, driver_opts } = scope.project.volumes?.[source] ?? {};
  const made = {
    Labels: stackLabels(scope, { ...labels, ...volume.labels }),
    DriverConfig: unlessEmpty({ Name: driver, Options: driver_opts }),
  };
  return { Source: fullName(scope, 'volumes', source), VolumeOptions: external ? own : { ...own, ...made } };
}

/** Such as `/run:size=64m,mode=1777`. */
function shortTmpfs(entry: string, findings: Findings): Mount {
  const [Target, list = ''] = entry.split(/:(.*)/);
  const words = list.split(',').filter((word) => !TMPFS_DEFAULTS.includes(word));
  const options: Mount['TmpfsOptions'] = {};
  for (const word of words) {
    const [name, value] = word.split('=');
    if (name === 'size' && size.safeParse(value).success) options.SizeBytes = size.parse(value);
    else if (name === 'mode' && fileMode.safeParse(value).success) options.Mode = fileMode.parse(value);
    else if (word === 'exec') options.Options = [[word]];
    else if (word !== 'ro') findings.refuse(`a task's tmpfs cannot have ${word}; use size=64m, mode=1777, exec or ro`);
  }
  return { Type: 'tmpfs', Target, ReadOnly: words.includes('ro') || undefined, TmpfsOptions: unlessEmpty(options) };
}
