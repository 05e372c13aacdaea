import { posix } from 'node:path';
import type { Volume } from '../../core/driver/mount-options.ts';
import type { DriverOptions } from '../../core/driver/options.ts';
import type { ContainerSpec, Mount } from '../../core/engine/container-spec.ts';
import type { Contribution } from '../contracts/dependency.ts';
import { TaskFailure } from '../contracts/task.ts';

/**
 * A private folder is bound here only so that the engine relabels it. Its files stay in `Mounts`, as for one in `Binds`
 * that is missing, the engine would make an empty folder and start the container.
 */
const RELABELLED_AT = '/.starling';

/**
 * The user's mounts, however they are spelled, and then the agent's own. The engine applies an SELinux label only to
 * what it is given as text, in `Binds`. A socket that the agent stands in for is never relabelled.
 */
export function allMounts(
  { Mounts = [] }: ContainerSpec,
  { mounts = [], volumes = [] }: DriverOptions,
  contributions: Contribution[],
  selinuxLabel: string | undefined,
): { Mounts: Mount[]; Binds: string[] } {
  const standIns = new Map(contributions.flatMap(({ bindSources = {} }) => Object.entries(bindSources)));
  // A cluster volume comes as a contribution.
  const own = [...Mounts, ...mounts].map(engineMount).filter(({ Type }) => Type !== 'cluster');
  const toLabel = selinuxLabel ? own.filter(({ Type, Source = '' }) => Type === 'bind' && !standIns.has(Source)) : [];
  const bind = ({ source, target, modes }: Volume): string => {
    const label =
      selinuxLabel && !standIns.has(source) && !modes.some((mode) => /^z$/i.test(mode)) ? [selinuxLabel] : [];
    return [standIns.get(source) ?? source, target, [...modes, ...label].join(',')].filter(Boolean).join(':');
  };
  const folders = selinuxLabel ? contributions.flatMap(({ privateFolder }) => privateFolder ?? []) : [];
  const relabelled = folders.map((source, at) => ({ source, target: `${RELABELLED_AT}/${at}`, modes: ['ro', 'Z'] }));
  return {
    Mounts: [
      ...own
        .filter((mount) => !toLabel.includes(mount))
        .map((mount) => ({ ...mount, Source: standIns.get(mount.Source ?? '') ?? mount.Source })),
      ...contributions.flatMap((contribution) => contribution.mounts ?? []),
    ],
    Binds: [...toLabel.map(asVolume), ...volumes, ...relabelled].map(bind),
  };
}

function asVolume({ Source = '', Target = '', ReadOnly, BindOptions = {} }: Mount): Volume {
  const { Propagation, NonRecursive, ReadOnlyNonRecursive, ReadOnlyForceRecursive } = BindOptions;
  if (`${Source}${Target}`.includes(':') || NonRecursive || ReadOnlyNonRecursive || ReadOnlyForceRecursive) {
    throw new TaskFailure(
      `this node's volumes.selinuxlabel cannot be applied to a bind with a colon in a path, or with a recursion option: ${Source}`,
    );
  }
  return { source: Source, target: Target, modes: [ReadOnly ? 'ro' : 'rw', ...(Propagation ? [Propagation] : [])] };
}

/** A mount as the engine takes it, after the checks that Swarm leaves to the node. */
function engineMount(mount: Mount): Mount {
  const Type = mount.Type?.toLowerCase() || 'bind';
  const problem = problemWith(Type, mount);
  if (problem !== undefined) throw new TaskFailure(problem);
  return { ...mount, Type };
}

function problemWith(type: string, { Source = '', Target = '' }: Mount): string | undefined {
  if (!posix.isAbsolute(Target)) return `invalid mount target, must be an absolute path: ${Target}`;
  switch (type) {
    case 'bind':
      return posix.isAbsolute(Source) ? undefined : `invalid bind mount source, must be an absolute path: ${Source}`;
    case 'volume':
      return posix.isAbsolute(Source)
        ? `invalid volume mount source, must not be an absolute path: ${Source}`
        : undefined;
    case 'tmpfs':
      return Source === '' ? undefined : 'invalid tmpfs source, source must be empty';
    case 'image':
    case 'cluster':
      return undefined;
    default:
      return `invalid mount type: ${type}`;
  }
}
