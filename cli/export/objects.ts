import type { Mount } from '../../core/engine/container-spec.ts';
import type { TaskTemplate } from '../../core/engine/service-spec.ts';
import type { FileReference } from '../../core/engine/task-files.ts';
import { unique } from '../../core/util/collections.ts';
import { unlessEmpty } from '../deploy/compose/values.ts';
import { type Draft, flagsOf, ownLabels } from './draft.ts';

// What services refer to. Each function declares its object in the draft, and gives the service's side of it.

const EXTERNAL = { external: true };
/** Each cluster numbers its own overlays. */
const VXLAN_IDS = 'com.docker.network.driver.overlay.vxlanid_list';

export function networksOf({ Networks = [] }: TaskTemplate, service: string, draft: Draft): object | undefined {
  const joined = Networks.map(({ Target = '', Aliases = [], DriverOpts }) => [
    declareNetwork(Target, draft),
    {
      aliases: unlessEmpty(unique(Aliases).filter((alias) => alias !== service)),
      driver_opts: draft.since(13, unlessEmpty(DriverOpts)),
    },
  ]);
  return unlessEmpty(Object.fromEntries(joined));
}

function declareNetwork(target: string, draft: Draft): string {
  const network = draft.stack.networks.find(({ Id, Name }) => Id === target || Name === target);
  const { Name: name = target, Labels, Internal, Attachable, IPAM } = network ?? {};
  if (network?.Driver !== 'overlay') {
    if (!['host', 'bridge'].includes(name)) draft.note(`network ${name}`, 'create it with --scope swarm first');
    return draft.declare('networks', name, EXTERNAL);
  }
  const { [VXLAN_IDS]: _, ...options } = network.Options ?? {};
  const pools = IPAM?.Config ?? [];
  if (network.EnableIPv6 || pools.some(({ IPRange }) => IPRange)) {
    draft.note(`network ${name}`, 'its IPv6 setting and address range are left out');
  }
  const subnets = pools.flatMap(({ Subnet }) => Subnet ?? []);
  if (draft.owns(Labels)) {
    return draft.declare('networks', name, {
      driver: 'overlay',
      driver_opts: unlessEmpty(options),
      internal: Internal || undefined,
      attachable: Attachable || undefined,
      ipam: subnets.length > 0 ? { config: subnets.map((subnet) => ({ subnet })) } : undefined,
      labels: ownLabels(Labels),
    });
  }
  draft.step(
    ...['docker', 'network', 'create', '--driver', 'overlay'],
    ...subnets.flatMap((subnet) => ['--subnet', subnet]),
    ...(Internal ? ['--internal'] : []),
    ...(Attachable ? ['--attachable'] : []),
    ...flagsOf('--opt', options),
    ...flagsOf('--label', Labels),
    name,
  );
  return draft.declare('networks', name, EXTERNAL);
}

export function mountOf(mount: Mount, draft: Draft): object {
  const { Type: type, Source, BindOptions: bind, VolumeOptions: volume, TmpfsOptions: tmpfs } = mount;
  if (volume?.Subpath) {
    draft.note(
      `volume ${Source}`,
      'an old docker ignores its subpath and mounts all of it, so use version 28 or later',
    );
  }
  return {
    type,
    source: Source ? sourceOf(mount, Source, draft) : undefined,
    target: mount.Target,
    read_only: mount.ReadOnly || undefined,
    consistency: mount.Consistency || undefined,
    bind: bind && { propagation: bind.Propagation || undefined },
    volume: unlessEmpty({ nocopy: volume?.NoCopy || undefined, subpath: volume?.Subpath || undefined }),
    tmpfs: tmpfs && { size: tmpfs.SizeBytes || undefined },
  };
}

function sourceOf({ Type, VolumeOptions }: Mount, name: string, draft: Draft): string {
  if (Type === 'cluster') {
    draft.note(
      `cluster volume ${name}`,
      'a stack file cannot create it or carry its data; on Docker 23 or later, create it with "docker volume create" and copy the data in',
    );
    return name.startsWith('group:') ? name : draft.declare('volumes', name, EXTERNAL);
  }
  if (Type !== 'volume') return name;
  const { Labels, DriverConfig } = VolumeOptions ?? {};
  const fields = {
    driver: DriverConfig?.Name || undefined,
    driver_opts: unlessEmpty(DriverConfig?.Options),
    labels: ownLabels(Labels),
  };
  return draft.declare('volumes', name, draft.owns(Labels) || unlessEmpty(fields) ? fields : EXTERNAL);
}

export function fileOf(reference: FileReference, draft: Draft): object {
  const { Name, UID, GID, Mode } = reference.file ?? {};
  return { source: declareFile(reference, draft), target: Name, uid: UID, gid: GID, mode: Mode };
}

function declareFile({ kind, id, name: referredAs }: FileReference, draft: Draft): string {
  const section = `${kind}s` as const;
  const spec = draft.stack[section].find(({ ID }) => ID === id)?.Spec;
  const { Name: name = referredAs, Labels, Data = '', Templating } = spec ?? {};
  // With a prefix and no slash, no name can leave the folder or take the stack file's place.
  const file = `./${kind}-${encodeURIComponent(name)}`;
  if (kind === 'config') draft.files.set(file, Buffer.from(Data, 'base64'));
  if (kind === 'config' && draft.owns(Labels)) {
    return draft.declare(section, name, { file, labels: ownLabels(Labels), template_driver: Templating?.Name });
  }
  if (kind === 'secret') draft.note(`secret ${name}`, `its value is not exported, so supply it as ${file}`);
  const templating = Templating?.Name ? ['--template-driver', Templating.Name] : [];
  draft.step('docker', kind, 'create', ...flagsOf('--label', Labels), ...templating, name, file);
  return draft.declare(section, name, EXTERNAL);
}
