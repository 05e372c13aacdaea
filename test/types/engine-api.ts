import type * as Docker from '@docker/node-sdk';
import type { ContainerSummary } from '../../core/engine/container-summary.ts';
import type * as Ours from '../../core/engine/replies.ts';

// `npm run typecheck` compares our replies with the types that Docker generates from its swagger file. Each list below
// has every field in which they differ, with the reason. A difference that is not listed, or a listed one that has
// gone, does not compile.

/**
 * The paths of our fields that Docker's type lacks or gives another type, and of its required fields that we lack.
 * Null counts as absent, as it does for Go. Where we take any text, it may stand for an enumeration.
 */
type Differences<Our, Their, Path extends string = ''> = unknown extends Their
  ? never
  : Compare<NonNullable<Our>, NonNullable<Their>, Path>;

type Compare<Our, Their, Path extends string> = Our extends (infer Entry)[]
  ? [Their] extends [(infer TheirEntry)[]]
    ? Differences<Entry, TheirEntry, Path>
    : Path
  : Our extends object
    ? [Their] extends [object]
      ? CompareFields<Our, Their, Path extends '' ? '' : `${Path}.`>
      : Path
    : Our extends (string extends Our ? Widened<Their> : Their)
      ? never
      : Path;

type CompareFields<Our, Their, Prefix extends string> =
  | {
      [Field in keyof Our & string]: Field extends keyof Their
        ? Differences<Our[Field], Their[Field], `${Prefix}${Named<Field>}`>
        : `${Prefix}${Named<Field>}`;
    }[keyof Our & string]
  | `${Prefix}${Exclude<RequiredFields<Their>, keyof Our> & string}`;

/** A map's keys have no names. */
type Named<Field extends string> = string extends Field ? '*' : Field;
type Widened<T> = T extends string ? string : T;
type RequiredFields<T> = string extends keyof T
  ? never
  : { [Field in keyof T]-?: object extends Pick<T, Field> ? never : Field }[keyof T];

/** `none` makes the type refuse a reason where there is no difference. */
type Reasons<Our, Their> = Record<Differences<Our, Their>, string> & { none?: never };
declare function compare<Our, Their>(reasons: Reasons<Our, Their>): void;

const OUR_OWN = "Starling's own";
const UNDESCRIBED = "Docker's Go types have it, and the swagger file does not";
const MISPLACED = 'the swagger file has it under AccessMode, and the Go types beside it';

compare<Ours.ErrorReply, Docker.ErrorResponse>({ code: OUR_OWN });
compare<Ours.SwarmReply, Docker.Swarm>({});
compare<Ours.VersionReply, Docker.SystemVersion>({});
compare<Ours.InfoReply, Docker.SystemInfo>({});
compare<Ours.DistributionReply, Docker.DistributionInspect>({});
compare<Ours.SecretReply, Docker.Secret>({});
compare<Ours.SecretReply, Docker.Config>({});

compare<Ours.NodeReply, Docker.Node>({
  'Description.Agent': OUR_OWN,
  'Description.CSIInfo': UNDESCRIBED,
  'Description.Experimental': OUR_OWN,
  'Description.InSwarm': OUR_OWN,
  'Description.Networking': OUR_OWN,
  'Description.Policy': OUR_OWN,
  'Description.PushedImages': OUR_OWN,
  SwarmID: OUR_OWN,
});

compare<Ours.ShownTemplate, Docker.TaskSpec>({
  'ContainerSpec.Healthcheck': 'the swagger file spells it HealthCheck, which is not what an engine sends',
  'ContainerSpec.Mounts.ClusterOptions': UNDESCRIBED,
  'PluginSpec.Env': UNDESCRIBED,
  'PluginSpec.Privileges': 'the swagger file calls it PluginPrivilege',
  'Resources.MemorySwappiness': 'newer than the swagger file of this package',
  'Resources.SwapBytes': 'newer than the swagger file of this package',
});
compare<Omit<Ours.ShownSpec, 'TaskTemplate'>, Docker.ServiceSpec>({});
compare<Omit<Ours.ServiceReply, 'Spec'>, Docker.Service>({
  PreviousSpec: UNDESCRIBED,
  'UpdateStatus.State': 'the swagger file lacks the three states of a rollback',
});
compare<Ours.ServiceCreated, Docker.ServiceCreateResponse>({});
compare<Ours.ServiceUpdated, Docker.ServiceUpdateResponse>({});

compare<Omit<Ours.TaskReply, 'Spec'>, Docker.Task>({
  GenericResources: 'the swagger file calls it AssignedGenericResources, which is not what an engine sends',
  NetworksAttachments: UNDESCRIBED,
  Volumes: UNDESCRIBED,
  'Status.RestartCount': OUR_OWN,
});

compare<ContainerSummary, Docker.ContainerSummary>({});

compare<Ours.NetworkReply, Docker.NetworkInspect>({});
compare<Ours.NetworkMembers['Services'][string], Docker.ServiceInfo>({});
compare<Ours.NetworkCreated, Docker.NetworkCreateResponse>({});

compare<Omit<Ours.VolumeList, 'Volumes'>, Docker.VolumeListResponse>({});
compare<Ours.VolumeReply, Docker.Volume>({
  'ClusterVolume.Info.AccessibleTopology.Segments': 'the swagger file leaves out this level',
  'ClusterVolume.Spec.AccessMode.BlockVolume': UNDESCRIBED,
  'ClusterVolume.Spec.AccessMode.Scope': 'it may be empty, which the swagger file does not allow for',
  'ClusterVolume.Spec.AccessMode.Sharing': 'it may be empty, which the swagger file does not allow for',
  'ClusterVolume.Spec.AccessibilityRequirements': MISPLACED,
  'ClusterVolume.Spec.Availability': MISPLACED,
  'ClusterVolume.Spec.CapacityRange': MISPLACED,
  'ClusterVolume.Spec.Secrets': MISPLACED,
});

// The comparison itself sees each kind of difference.
compare<
  { extra: 1; list: { count: string }[]; state: 'up' | 'odd'; map: Record<string, number>; same: string | null },
  { required: 1; list?: { count?: number }[]; state?: 'up'; map?: Record<string, string>; same?: 'a' | 'b' }
>({ extra: '', 'list.count': '', state: '', 'map.*': '', required: '' });
// @ts-expect-error A reason needs a difference.
compare<{ same: 1 }, { same: 1 }>({ same: '' });
