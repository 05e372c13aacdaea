import { everyMount } from '../../core/driver/read-options.ts';
import type { Mount } from '../../core/engine/container-spec.ts';
import type { ServiceSpec } from '../../core/engine/service-spec.ts';
import { isDefined } from '../../core/util/collections.ts';
import { type Holdings, heldAs, isOwn } from './holdings.ts';
import { stackIn } from './labels.ts';
import { exactly, foreign, judgeClaim, judgeName, overlap, type Pattern, patternOf, prefixOf } from './names.ts';
import type { Refusal } from './refusal.ts';

const GROUP = 'group:';

/** Whose volumes a service mounts, however it spells them. */
export function judgeMounts(holdings: Holdings, spec: ServiceSpec): Refusal[] {
  return everyMount(spec.TaskTemplate?.ContainerSpec).flatMap(({ Type, Source = '', Target, VolumeOptions }) => {
    const field = `Mounts[${Target}]`;
    if (Type === 'cluster') return judgeClusterVolume(holdings, `${field}.Source`, Source);
    if (Type !== 'volume') return [];
    return [
      ...judgeClaim(`${field}.VolumeOptions.Labels`, VolumeOptions?.Labels, stackIn(spec.Labels)),
      ...(Source ? judgeLocalVolume(holdings, `${field}.Source`, patternOf(Source, spec.Name)) : []),
    ];
  });
}

/** The scheduler looks the source up for each task, so the name must be the stack's as well as what has it now. */
function judgeClusterVolume(holdings: Holdings, field: string, source: string): Refusal[] {
  const isGroup = source.startsWith(GROUP);
  const name = isGroup ? source.slice(GROUP.length) : source;
  const found = isGroup ? holdings.volume.filter(({ group }) => group === name) : [heldAs(holdings.volume, name)];
  return found.filter(isDefined).every(({ stack }) => isOwn(holdings, stack))
    ? judgeName(holdings, field, exactly(name))
    : foreign(field, `${source} is not in this token's stacks`);
}

/** A node's volume has no record here. It is known by its name, and by the services that mount it. */
function judgeLocalVolume(holdings: Holdings, field: string, name: Pattern): Refusal[] {
  const ofName = judgeName(holdings, field, name);
  if (ofName.length > 0) return ofName;
  const uses = usesOf(holdings).filter((use) => overlap(use.name, name));
  // The engine mounts a volume that exists as it was made, whatever the mount says.
  if (uses.some(({ mount }) => hasDriver(mount))) {
    return [{ field, right: 'host.mount', advice: 'a service makes this volume with a driver or its options' }];
  }
  const isRivals = ({ stack, name }: Use): boolean =>
    stack !== undefined && !isOwn(holdings, stack) && name.start.startsWith(prefixOf(stack).start);
  return uses.some(isRivals) ? foreign(field, 'another stack has a volume of this name') : [];
}

interface Use {
  stack: string | undefined;
  name: Pattern;
  mount: Mount;
}

function usesOf({ services }: Holdings): Use[] {
  const specs = services.flatMap(({ spec, previous }) => [spec, previous?.spec].filter(isDefined));
  return specs.flatMap(({ Name, Labels, TaskTemplate }) =>
    everyMount(TaskTemplate?.ContainerSpec).flatMap((mount) =>
      mount.Type === 'volume' && mount.Source
        ? { stack: stackIn(Labels), name: patternOf(mount.Source, Name), mount }
        : [],
    ),
  );
}

function hasDriver({ VolumeOptions }: Mount): boolean {
  const { Name, Options = {} } = VolumeOptions?.DriverConfig ?? {};
  return (Name || 'local') !== 'local' || Object.keys(Options).length > 0;
}
