import type { ContainerSpec, Mount } from '../engine/container-spec.ts';
import type { NodePolicy } from '../engine/node.ts';
import { unique } from '../util/collections.ts';
import { ALL, capabilityName, DEFAULT, DEFAULT_CAPABILITIES, defaultsKept } from './capabilities.ts';
import type { DriverOptions } from './options.ts';
import { matchesPath } from './paths.ts';
import { everyMount, storedOptions } from './read-options.ts';
import { shown } from './values.ts';

export const ANY_DEVICE = '**';

export const DEFAULT_POLICY: NodePolicy = {
  AllowPrivileged: false,
  AllowCaps: DEFAULT_CAPABILITIES,
  AllowDevices: [ANY_DEVICE],
  Volumes: true,
};

/** Something that a task asks for and that a node's policy may refuse. */
export interface Permission {
  isGranted(policy: NodePolicy): boolean;
  /** The option, its value, and the setting that would allow it. */
  refusal: string;
}

/** File systems that the `local` driver mounts from memory or from another machine, and so not from the host. */
const NOT_OF_THE_HOST = ['tmpfs', 'nfs', 'nfs4', 'cifs', 'smb3', 'ceph'];
const MOST_REFUSALS = 3;

/** All that a container needs of a node's policy, whether it asks through Swarm's fields or through options. */
export function permissionsFor(container: ContainerSpec = {}): Permission[] {
  const options = storedOptions(container);
  return [
    ...hostAccess(container, options).map(privilege),
    ...capabilities(container),
    ...(options.devices ?? []).map(({ host_path }) => device('devices', host_path)),
    ...(isPlugin(options.volume_driver) ? [volume(`volume_driver ${shown(options.volume_driver)}`)] : []),
    ...everyMount(container).flatMap(mountPermissions),
  ];
}

/** The same, less what hangs on a template that only the node can expand. */
export function knownPermissionsFor(container: ContainerSpec = {}): Permission[] {
  const isSettled = ({ VolumeOptions }: Mount): boolean => {
    const { Name, Options = {} } = VolumeOptions?.DriverConfig ?? {};
    return isPlugin(Name) || !Object.values(Options).some((value) => value.includes('{{'));
  };
  return permissionsFor({ ...container, Mounts: container.Mounts?.filter(isSettled) });
}

/** Why the policy refuses, if it does. */
export function policyRefusal(permissions: Permission[], policy: NodePolicy = DEFAULT_POLICY): string | undefined {
  const refusals = permissions.filter(({ isGranted }) => !isGranted(policy)).map(({ refusal }) => refusal);
  if (refusals.length === 0) return undefined;
  const more = refusals.length - MOST_REFUSALS;
  return [...refusals.slice(0, MOST_REFUSALS), ...(more > 0 ? [`and ${more} more`] : [])].join(', ');
}

function privilege(request: string): Permission {
  return { isGranted: (policy) => policy.AllowPrivileged, refusal: `${request} needs allow_privileged: true` };
}

function volume(request: string): Permission {
  return { isGranted: (policy) => policy.Volumes, refusal: `${request} needs volumes.enabled: true` };
}

function device(option: string, path: string): Permission {
  return {
    isGranted: ({ AllowDevices }) => AllowDevices.some((pattern) => matchesPath(pattern, path)),
    refusal: `${option} ${shown(path)} needs a pattern that matches it in allow_devices`,
  };
}

/** What hands over the host as privileged mode does. Another container's namespace may be the host's. */
function hostAccess({ Privileges = {} }: ContainerSpec, options: DriverOptions): string[] {
  const { Seccomp, AppArmor, SELinuxContext } = Privileges;
  const isConfined = (mode: string | undefined): boolean => !mode || mode === 'default';
  return [
    options.privileged && 'privileged "true"',
    ...(['pid_mode', 'ipc_mode', 'userns_mode'] as const).map(
      (name) => /^(host$|container:)/.test(options[name] ?? '') && `${name} ${shown(options[name])}`,
    ),
    ...(options.security_opt ?? []).map((each) => liftsConfinement(each) && `security_opt ${shown(each)}`),
    !isConfined(Seccomp?.Mode) && `Privileges.Seccomp.Mode ${shown(Seccomp?.Mode)}`,
    !isConfined(AppArmor?.Mode) && `Privileges.AppArmor.Mode ${shown(AppArmor?.Mode)}`,
    SELinuxContext?.Disable && 'Privileges.SELinuxContext.Disable "true"',
    liftsConfinement(`label=type:${SELinuxContext?.Type}`) &&
      `Privileges.SELinuxContext.Type ${shown(SELinuxContext?.Type)}`,
  ].filter((request) => typeof request === 'string');
}

/** A seccomp profile of the task's own can allow every call. */
function liftsConfinement(securityOption: string): boolean {
  return /=unconfined$|^seccomp=\{|^label=(disable$|type:(spc_t|unconfined|container_runtime_t))/.test(securityOption);
}

function capabilities({ CapabilityAdd = [], CapabilityDrop = [] }: ContainerSpec): Permission[] {
  const added = unique(CapabilityAdd.map(capabilityName));
  const extra = added.filter((name) => !DEFAULT_CAPABILITIES.includes(name));
  const usual = unique([...defaultsKept(CapabilityDrop), ...added]).filter((name) => !extra.includes(name));
  const needs = (names: string[], refusal: string): Permission => ({
    isGranted: ({ AllowCaps }) => AllowCaps.includes(ALL) || names.every((name) => AllowCaps.includes(name)),
    refusal,
  });
  const setting = extra.includes(ALL) ? ALL : [DEFAULT, ...extra].join(', ');
  return [
    needs(extra, `cap_add ${extra.map(shown).join(', ')} needs allow_caps: [${setting}]`),
    ...usual.map((name) =>
      needs(
        [name],
        added.includes(name)
          ? `cap_add "${name}" needs a place in allow_caps`
          : `Docker's default capability "${name}" needs cap_drop or a place in allow_caps`,
      ),
    ),
  ];
}

function isPlugin(volumeDriver: string | undefined): boolean {
  return !!volumeDriver && volumeDriver !== 'local';
}

export function mountPermissions({ Type, Source, Target, VolumeOptions }: Mount): Permission[] {
  if (Type === 'bind') return [volume(`bind mount ${shown(Source)}`)];
  const { Name, Options = {} } = VolumeOptions?.DriverConfig ?? {};
  if (isPlugin(Name)) return [volume(`volume driver ${shown(Name)}`)];
  const { type = '', o = '', device: source = '' } = Options;
  const isBind = o.split(',').some((flag) => /^r?bind$/.test(flag.trim()));
  if (!isBind && (NOT_OF_THE_HOST.includes(type) || (type === '' && source === ''))) return [];
  const request = `local volume ${shown(Source || Target)} with device`;
  return [volume(`${request} ${shown(source)}`), ...(!isBind && source.includes('/') ? [device(request, source)] : [])];
}
