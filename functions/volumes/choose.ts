import type { TaskTemplate } from '../../core/engine/service-spec.ts';
import { unique } from '../../core/util/collections.ts';
import { volumeKey, volumeKeyPrefix } from '../nodes/claims.ts';
import type { Claims, Ledger, Node } from '../nodes/records.ts';
import type { Task, VolumeUse } from '../tasks/records.ts';
import { excludesOthers, isConfined, isWithin, pluginOn, sharingOf, troubleOf } from './access.ts';
import type { Volume } from './records.ts';

/** Each one is a write in the commit that places the task. */
export const MAX_CLUSTER_MOUNTS = 16;
/** With a publication for each, they must fit in the volume's one record. */
const MAX_USERS = 500;

export type ClusterMount = Omit<VolumeUse, 'id'>;

const GROUP = 'group:';
export const namesGroup = ({ source }: ClusterMount): boolean => source.startsWith(GROUP);

export function clusterMountsOf(template: TaskTemplate | undefined): ClusterMount[] {
  return (template?.ContainerSpec?.Mounts ?? [])
    .filter(({ Type }) => Type === 'cluster')
    .map(({ Source = '', Target = '', ReadOnly = false }) => ({ source: Source, target: Target, readOnly: ReadOnly }));
}

export function candidatesFor(mount: ClusterMount, volumes: Volume[]): Volume[] {
  const matches = (volume: Volume): boolean =>
    namesGroup(mount)
      ? volume.spec.Group === mount.source.slice(GROUP.length)
      : volume.name.toLowerCase() === mount.source.toLowerCase();
  return volumes.filter((volume) => !volume.deleting && matches(volume));
}

export interface VolumeGrant {
  uses: VolumeUse[];
  claims: Claims;
}

/** A volume for every one of the mounts on this node, or undefined if any cannot have one. */
export function grantVolumes(
  mounts: ClusterMount[],
  volumes: Volume[],
  node: Node,
  ledger: Ledger,
): VolumeGrant | undefined {
  const grant: VolumeGrant = { uses: [], claims: {} };
  // The choosiest mounts go first, so that a group does not use up what another mount names.
  const ordered = mounts.toSorted((a, b) => +namesGroup(a) - +namesGroup(b) || +a.readOnly - +b.readOnly);
  for (const mount of ordered) {
    const taken = (volume: Volume): boolean => namesGroup(mount) && grant.uses.some(({ id }) => id === volume.id);
    const usable = candidatesFor(mount, volumes).filter(
      (volume) => !taken(volume) && admits(volume, node, mount.readOnly) && hasRoom(volume, node, ledger, grant.claims),
    );
    // One that is here already needs no attaching.
    const volume = usable.find(({ publications }) => node.id in publications) ?? usable[0];
    if (!volume) return undefined;
    grant.uses.push({ ...mount, id: volume.id });
    grant.claims[volumeKey(volume.driver, volume.id)] = 1;
  }
  return grant;
}

function admits(volume: Volume, node: Node, readOnly: boolean): boolean {
  const plugin = pluginOn(node, volume.driver);
  if (!volume.created || (volume.spec.Availability || 'active') !== 'active') return false;
  if (!plugin?.NodeID || plugin.Error || !isWithin(plugin, volume.created.accessibleTopology)) return false;

  const { [node.id]: here, ...others } = volume.publications;
  if (here && (here.state.endsWith('unpublish') || (here.readOnly && !readOnly))) return false;
  const elsewhere = Object.values(others);
  if (isConfined(volume) ? elsewhere.length > 0 : !readOnly && elsewhere.some((p) => excludesOthers(volume, p))) {
    return false;
  }

  const users = Object.values(volume.users);
  switch (sharingOf(volume)) {
    case 'none':
      return users.length === 0;
    case 'readonly':
      return readOnly && users.length < MAX_USERS;
    case 'onewriter':
      return (readOnly || users.every((user) => user.readOnly)) && users.length < MAX_USERS;
    default:
      return users.length < MAX_USERS;
  }
}

/** A volume takes up its place on a node from when a task claims it until the node has let go of it. */
function hasRoom(volume: Volume, node: Node, ledger: Ledger, granted: Claims): boolean {
  const key = volumeKey(volume.driver, volume.id);
  // The node has yet to clear up after a stay that was revoked.
  if (ledger.volumes?.[key] !== undefined && !(node.id in volume.publications)) return false;
  const keys = unique([key, ...Object.keys({ ...ledger.reserved, ...ledger.volumes, ...granted })]);
  const held = keys.filter((other) => other.startsWith(volumeKeyPrefix(volume.driver))).length;
  return node.id in volume.publications || held <= (pluginOn(node, volume.driver)?.MaxVolumesPerNode || held);
}

/** The volumes as they would be if the tasks did not use them, and with `vacated`, had also left their nodes. */
export function withoutUsers(volumes: Volume[], tasks: Pick<Task, 'id'>[], vacated = false): Volume[] {
  return volumes.map((volume) => {
    if (!tasks.some(({ id }) => id in volume.users)) return volume;
    const users = Object.entries(volume.users).filter(([id]) => !tasks.some((task) => task.id === id));
    const publications = Object.entries(volume.publications).filter(
      ([nodeId]) => !vacated || users.some(([, user]) => user.nodeId === nodeId),
    );
    return { ...volume, users: Object.fromEntries(users), publications: Object.fromEntries(publications) };
  });
}

/** What an operator can do something about, for the error of a task that no node can take. */
export function explainVolumes(mounts: ClusterMount[], volumes: Volume[]): string[] {
  return unique(
    mounts.flatMap((mount) => {
      const candidates = candidatesFor(mount, volumes);
      if (candidates.length === 0) return `there is no cluster volume ${mount.source}`;
      return candidates.flatMap((volume) => {
        const { Availability } = volume.spec;
        const trouble =
          Availability && Availability !== 'active' ? `availability is ${Availability}` : troubleOf(volume);
        return trouble ? `volume ${volume.name}: ${trouble}` : [];
      });
    }),
  ).slice(0, 3);
}
