import type { WrittenKind, WrittenSpec } from '../http/confinement.ts';
import { type Held, type Holdings, lookUp } from './holdings.ts';
import { labels } from './labels.ts';
import { exactly, judgeIdentity, judgeName, judgeReference } from './names.ts';
import type { Refusal } from './refusal.ts';
import { absent, allOpen, closed, type Fields, judge, keys, oneOf, open } from './rules.ts';

// What a deployer may put in a network, a cluster volume, a secret or a config.

export const NETWORK: Fields = {
  ...allOpen('Name', 'CheckDuplicate', 'EnableIPv4', 'EnableIPv6', 'Internal', 'Attachable'),
  Labels: labels(),
  Driver: oneOf('host.plugin', 'overlay'),
  Scope: oneOf('cluster.network', 'swarm'),
  Ingress: closed('cluster.network'),
  Options: keys('cluster.network', 'encrypted', 'com.docker.network.driver.mtu'),
  IPAM: {
    Driver: oneOf('host.plugin', 'default'),
    Options: keys('cluster.network'),
    // A node routes the subnet to the overlay, and so could lose its way to whatever else has those addresses.
    Config: closed('cluster.network', 'let the cluster choose the subnet'),
  },
};

const TOPOLOGY = allOpen('Segments');

export const VOLUME: Fields = {
  ...allOpen('Name', 'Driver'),
  Labels: labels(),
  // Only the plugin knows what they mean, which may be a path, a device or someone else's share.
  DriverOpts: keys('host.mount'),
  ClusterVolumeSpec: {
    ...allOpen('Group', 'Availability'),
    AccessMode: {
      ...allOpen('Scope', 'Sharing'),
      MountVolume: { FsType: oneOf('host.mount', 'ext4', 'xfs'), MountFlags: closed('host.mount') },
      BlockVolume: absent('host.device'),
    },
    AccessibilityRequirements: { Requisite: TOPOLOGY, Preferred: TOPOLOGY },
    CapacityRange: allOpen('RequiredBytes', 'LimitBytes'),
    Secrets: allOpen('Key', 'Secret'),
  },
};

export const FILE: Fields = {
  ...allOpen('Name', 'Data', 'ID', 'Sha256'),
  Labels: labels(),
  Driver: closed('host.plugin'),
  Templating: { Name: open, Options: keys('host.plugin') },
};

const FIELDS: Record<WrittenKind, Fields> = { network: NETWORK, volume: VOLUME, secret: FILE, config: FILE };

export function judgeObject(
  holdings: Holdings,
  kind: WrittenKind,
  spec: WrittenSpec,
  current?: Pick<Held, 'stack'>,
): Refusal[] {
  const { Group, Secrets = [] } = spec.ClusterVolumeSpec ?? {};
  return [
    ...judgeIdentity(holdings, spec, current),
    ...judge(FIELDS[kind], spec),
    // Whoever mounts a group may be given any volume in it.
    ...(Group ? judgeName(holdings, 'ClusterVolumeSpec.Group', exactly(Group)) : []),
    ...Secrets.flatMap(({ Secret = '' }, at) =>
      judgeReference(holdings, `ClusterVolumeSpec.Secrets[${at}]`, Secret, lookUp(holdings.secret, Secret)),
    ),
  ];
}
