import { capabilityName, DEFAULT_CAPABILITIES } from '../../core/driver/capabilities.ts';
import { storedOptions } from '../../core/driver/read-options.ts';
import type { Mount } from '../../core/engine/container-spec.ts';
import { IFNAME_OPTION } from '../../core/engine/endpoint-options.ts';
import type { ServiceSpec } from '../../core/engine/service-spec.ts';
import { isContainer } from '../../core/util/collections.ts';
import { labels, OPEN_SERVICE_LABELS, optionLabel } from './labels.ts';
import type { Refusal } from './refusal.ts';
import { absent, allOpen, closed, type Fields, judge, keys, oneOf, open, when } from './rules.ts';

// What a deployer may put in a service, whatever else the cluster holds. What the open fields name is judged apart.

/** Each affects only the container's own network or IPC namespace. */
const SYSCTLS = [
  'kernel.shm_rmid_forced',
  'net.core.somaxconn',
  'net.ipv4.ip_local_port_range',
  'net.ipv4.ip_local_reserved_ports',
  'net.ipv4.ip_unprivileged_port_start',
  'net.ipv4.ping_group_range',
  'net.ipv4.tcp_fin_timeout',
  'net.ipv4.tcp_keepalive_intvl',
  'net.ipv4.tcp_keepalive_probes',
  'net.ipv4.tcp_keepalive_time',
  'net.ipv4.tcp_syncookies',
];
/** Not those that raise a process's priority over the host's. */
const ULIMITS = 'core cpu data fsize locks memlock msgqueue nofile nproc rss sigpending stack'.split(' ');
const LOG_OPTIONS = 'max-size max-file compress mode max-buffer-size tag labels labels-regex env env-regex'.split(' ');

const MOUNT: Fields = {
  ...allOpen('Source', 'Target', 'ReadOnly', 'Consistency'),
  Type: when(
    (type) => ['volume', 'tmpfs', 'cluster'].includes(String(type)),
    'host.mount',
    "a bind mount, Docker's socket included, is for admins; use a volume, tmpfs or cluster mount",
  ),
  BindOptions: closed('host.mount'),
  ImageOptions: closed('host.mount'),
  VolumeOptions: {
    ...allOpen('NoCopy', 'Subpath'),
    Labels: labels(),
    DriverConfig: { Name: oneOf('host.plugin', 'local'), Options: keys('host.mount') },
  },
  TmpfsOptions: { ...allOpen('SizeBytes', 'Mode'), Options: oneOf('host.mount', 'exec', 'noexec') },
  ClusterOptions: {},
};

export const OPTIONS: Fields = {
  ...allOpen('auth', 'auth_soft_fail', 'force_pull', 'cpu_cfs_period', 'cpu_hard_limit', 'pids_limit', 'shm_size'),
  port_map: open,
  mounts: MOUNT,
  volumes: when(
    (entry) => isContainer(entry) && !String(entry.source).startsWith('/'),
    'host.mount',
    'name a volume, not a path on the host',
  ),
  volume_driver: oneOf('host.plugin', 'local'),
  load: closed('host.mount'),
  storage_opt: keys('host.privilege'),
  devices: closed('host.device'),
  privileged: closed('host.privilege'),
  security_opt: oneOf('host.privilege', 'no-new-privileges', 'no-new-privileges=true'),
  ipc_mode: oneOf('host.namespace', 'private', 'none'),
  network_mode: oneOf('host.namespace', 'none'),
  pid_mode: closed('host.namespace'),
  userns_mode: closed('host.namespace'),
  uts_mode: closed('host.namespace'),
  advertise_ipv6_address: closed('host.namespace'),
  ipv4_address: closed('host.namespace'),
  ipv6_address: closed('host.namespace'),
  mac_address: closed('host.namespace'),
};

const FILE = allOpen('Name', 'UID', 'GID', 'Mode');

const CONTAINER: Fields = {
  ...allOpen('Image', 'Command', 'Args', 'Hostname', 'Env', 'Dir', 'User', 'Groups', 'Init', 'StopSignal', 'TTY'),
  ...allOpen('OpenStdin', 'ReadOnly', 'StopGracePeriod', 'Hosts', 'CapabilityDrop'),
  Labels: labels(...Object.keys(OPTIONS).map(optionLabel)),
  Healthcheck: allOpen('Test', 'Interval', 'Timeout', 'StartPeriod', 'StartInterval', 'Retries'),
  DNSConfig: allOpen('Nameservers', 'Search', 'Options'),
  Mounts: MOUNT,
  Secrets: { ...allOpen('SecretID', 'SecretName'), File: FILE },
  Configs: { ...allOpen('ConfigID', 'ConfigName'), File: FILE, Runtime: absent('host.privilege') },
  Privileges: {
    NoNewPrivileges: open,
    CredentialSpec: closed('host.privilege'),
    SELinuxContext: closed('host.privilege'),
    Seccomp: { Mode: oneOf('host.privilege', 'default'), Profile: closed('host.privilege') },
    AppArmor: { Mode: oneOf('host.privilege', 'default') },
  },
  Isolation: oneOf('host.privilege', 'default'),
  Sysctls: keys('host.privilege', ...SYSCTLS),
  CapabilityAdd: when(
    (name) => DEFAULT_CAPABILITIES.includes(capabilityName(String(name))),
    'host.privilege',
    "only Docker's default capabilities can be added back",
  ),
  Ulimits: { ...allOpen('Soft', 'Hard'), Name: oneOf('host.privilege', ...ULIMITS) },
  OomScoreAdj: when((score) => Number(score) >= 0, 'host.privilege', 'allowed: 0 or more'),
};

const ATTACHMENT: Fields = { ...allOpen('Target', 'Aliases'), DriverOpts: keys('host.privilege', IFNAME_OPTION) };
const UPDATE = allOpen('Parallelism', 'Delay', 'FailureAction', 'Monitor', 'MaxFailureRatio', 'Order');

export const SERVICE: Fields = {
  Name: open,
  Labels: labels(...OPEN_SERVICE_LABELS),
  TaskTemplate: {
    ContainerSpec: CONTAINER,
    Runtime: oneOf('host.plugin', 'container'),
    PluginSpec: closed('host.plugin'),
    NetworkAttachmentSpec: closed('host.namespace'),
    Resources: {
      ...allOpen('SwapBytes', 'MemorySwappiness'),
      Limits: allOpen('NanoCPUs', 'MemoryBytes', 'Pids'),
      // A node hands over its GPUs as generic resources.
      Reservations: { ...allOpen('NanoCPUs', 'MemoryBytes'), GenericResources: closed('host.device') },
    },
    RestartPolicy: allOpen('Condition', 'Delay', 'MaxAttempts', 'Window'),
    Placement: {
      ...allOpen('Constraints', 'MaxReplicas'),
      Preferences: { Spread: allOpen('SpreadDescriptor') },
      Platforms: allOpen('Architecture', 'OS'),
    },
    Networks: ATTACHMENT,
    // The others connect from the host, to its sockets or with its credentials.
    LogDriver: { Name: oneOf('host.log', 'json-file', 'local', 'none'), Options: keys('host.log', ...LOG_OPTIONS) },
    ForceUpdate: open,
  },
  Mode: {
    Replicated: allOpen('Replicas'),
    Global: {},
    ReplicatedJob: allOpen('MaxConcurrent', 'TotalCompletions'),
    GlobalJob: {},
  },
  UpdateConfig: UPDATE,
  RollbackConfig: UPDATE,
  Networks: ATTACHMENT,
  EndpointSpec: { Mode: open, Ports: allOpen('Name', 'Protocol', 'TargetPort', 'PublishedPort', 'PublishMode') },
};

/** A mount with no type is a bind. */
const typed = (mount: Mount): Mount => ({ ...mount, Type: mount.Type || 'bind' });

export function closedFields(spec: ServiceSpec): Refusal[] {
  const container = spec.TaskTemplate?.ContainerSpec;
  const ContainerSpec = container && { ...container, Mounts: container.Mounts?.map(typed) };
  return [
    ...judge(SERVICE, { ...spec, TaskTemplate: { ...spec.TaskTemplate, ContainerSpec } }),
    ...judge(OPTIONS, storedOptions(container), 'starling.docker'),
  ];
}
