import type { DriverOptions } from '../../core/driver/options.ts';
import { type Permission, permissionsFor, policyRefusal } from '../../core/driver/policy.ts';
import type { NodePolicy } from '../../core/engine/node.ts';
import type { TaskTemplate } from '../../core/engine/service-spec.ts';
import { containerSpecOf, type Task, TaskFailure } from '../contracts/task.ts';
import { ENDPOINT_MAC_API } from './networks.ts';

type Fields = Record<string, unknown>;

const DEFAULT_CFS_PERIOD = 100_000;
/** The kernel takes no smaller quota. */
const LEAST_CFS_QUOTA = 1_000;
/** The `docker` CLI acts on this one itself, and the engine does not know it. */
const UNMASK = 'systempaths=unconfined';

/** The scheduler saw neither the expanded templates nor, perhaps, the node's latest policy. */
export function requirePermission(task: Task, policy: NodePolicy): void {
  requireGranted(permissionsFor(containerSpecOf(task)), policy);
}

export function requireGranted(permissions: Permission[], policy: NodePolicy, lead = ''): void {
  const refusal = policyRefusal(permissions, policy);
  if (refusal !== undefined) throw new TaskFailure(`${lead}refused by this node's policy: ${refusal}`);
}

function defined(fields: Fields): Fields {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined));
}

/** What the options put in place of a container's `HostConfig`. */
export function hostOptions(options: DriverOptions, template: TaskTemplate, swarmSecurity: string[]): Fields {
  const { security_opt = [], pids_limit = 0 } = options;
  return defined({
    Privileged: options.privileged,
    Devices: options.devices?.map(({ host_path, container_path = host_path, cgroup_permissions }) => ({
      PathOnHost: host_path,
      PathInContainer: container_path,
      CgroupPermissions: cgroup_permissions,
    })),
    ShmSize: options.shm_size,
    PidsLimit: pids_limit > 0 ? pids_limit : undefined,
    ...cpuQuota(options, template),
    NetworkMode: options.network_mode,
    IpcMode: options.ipc_mode,
    PidMode: options.pid_mode,
    UTSMode: options.uts_mode,
    UsernsMode: options.userns_mode,
    SecurityOpt: [...swarmSecurity, ...security_opt.filter((each) => each !== UNMASK)],
    ...(security_opt.includes(UNMASK) && { MaskedPaths: [], ReadonlyPaths: [] }),
    StorageOpt: options.storage_opt,
    VolumeDriver: options.volume_driver,
  });
}

/** The engine takes a limit either as `NanoCpus` or as a quota in each period, and never as both. */
function cpuQuota({ cpu_hard_limit, cpu_cfs_period }: DriverOptions, { Resources }: TaskTemplate): Fields {
  const nanoCpus = Resources?.Limits?.NanoCPUs || (cpu_hard_limit && Resources?.Reservations?.NanoCPUs);
  if (!nanoCpus || !(cpu_hard_limit || cpu_cfs_period)) return {};
  const CpuPeriod = cpu_cfs_period ?? DEFAULT_CFS_PERIOD;
  return { NanoCpus: 0, CpuPeriod, CpuQuota: Math.max(LEAST_CFS_QUOTA, Math.round((nanoCpus / 1e9) * CpuPeriod)) };
}

/** The fields of a create request that give the container its addresses on the node's own network. */
export function addressOptions(options: DriverOptions, api: number): Fields {
  const { network_mode = 'default', ipv4_address: IPv4Address, ipv6_address: IPv6Address, mac_address } = options;
  const endpoint = defined({
    IPAMConfig: IPv4Address || IPv6Address ? { IPv4Address, IPv6Address } : undefined,
    MacAddress: api >= ENDPOINT_MAC_API ? mac_address : undefined,
  });
  return defined({
    MacAddress: api < ENDPOINT_MAC_API ? mac_address : undefined,
    NetworkingConfig: Object.keys(endpoint).length > 0 ? { EndpointsConfig: { [network_mode]: endpoint } } : undefined,
  });
}
