import { z } from 'zod';
import { size } from '../../../core/driver/values.ts';
import { count, flag, integer, text, texts } from '../../../core/engine/scalars.ts';
import { Dependency } from '../../../core/protocol/stacks.ts';
import { amount, fileMode, named, nanoCpus, nanos, section, settings, textMap, utf8 } from './values.ts';

// The output of `docker compose config`. It lists only the keys that are mapped: unmapped-keys.ts answers for the rest.

const DeviceRequest = section({ capabilities: texts, driver: text, count: integer });

const Rollout = section({
  parallelism: count,
  delay: nanos,
  failure_action: text,
  monitor: nanos,
  max_failure_ratio: amount,
  order: text,
});
export type Rollout = z.infer<typeof Rollout>;

const Deploy = section({
  mode: z.enum(['replicated', 'global', 'replicated-job', 'global-job']),
  replicas: count,
  labels: textMap,
  update_config: Rollout,
  rollback_config: Rollout,
  resources: section({
    limits: section({ cpus: nanoCpus, memory: amount, pids: integer }),
    reservations: section({
      cpus: nanoCpus,
      memory: amount,
      devices: z.array(DeviceRequest),
      generic_resources: z.array(section({ discrete_resource_spec: section({ kind: text, value: integer }) })),
    }),
  }),
  restart_policy: section({ condition: text, delay: nanos, max_attempts: count, window: nanos }),
  placement: section({
    constraints: texts,
    preferences: z.array(section({ spread: text })),
    max_replicas_per_node: count,
  }),
  endpoint_mode: text,
});

const ServiceVolume = section({
  type: z.enum(['volume', 'bind', 'tmpfs', 'image', 'cluster']),
  source: text,
  target: text,
  read_only: flag,
  consistency: text,
  bind: section({
    propagation: text,
    create_host_path: flag,
    recursive: z.enum(['enabled', 'disabled', 'writable', 'readonly']),
  }),
  volume: section({ nocopy: flag, subpath: text, labels: textMap }),
  tmpfs: section({ size: amount, mode: fileMode }),
  image: section({ subpath: text }),
});
export type ServiceVolume = z.infer<typeof ServiceVolume>;

const FileReferences = z.array(section({ source: text, target: text, uid: text, gid: text, mode: fileMode }));

/** An older Compose prints a device as it was written. */
const Device = z.preprocess(
  (device) => {
    if (typeof device !== 'string') return device;
    const [source, target, permissions] = device.split(':');
    return { source, target, permissions };
  },
  section({ source: text, target: text, permissions: text }),
);

const Ulimit = z.preprocess(
  (limit) => (typeof limit === 'number' ? { soft: limit, hard: limit } : limit),
  section({ soft: integer, hard: integer }),
);

export const SERVICE_KEYS = {
  build: z.unknown(),
  cap_add: texts,
  cap_drop: texts,
  command: texts,
  configs: FileReferences,
  cpu_period: count,
  cpu_quota: integer,
  cpus: nanoCpus,
  depends_on: named(section({ condition: Dependency.shape.Condition, required: flag, restart: flag })),
  deploy: Deploy,
  devices: z.array(Device),
  dns: texts,
  dns_opt: texts,
  dns_search: texts,
  entrypoint: texts,
  environment: settings(utf8.nullable()),
  external_links: texts,
  extra_hosts: texts,
  gpus: z.array(DeviceRequest),
  group_add: texts,
  healthcheck: section({
    test: texts,
    interval: nanos,
    timeout: nanos,
    start_period: nanos,
    start_interval: nanos,
    retries: count,
    disable: flag,
  }),
  hostname: text,
  image: text,
  init: flag,
  ipc: text,
  isolation: text,
  // Compose has read these into `labels`.
  label_file: texts,
  labels: textMap,
  links: texts,
  logging: section({ driver: text, options: textMap }),
  mac_address: text,
  mem_limit: amount,
  mem_reservation: amount,
  mem_swappiness: amount,
  memswap_limit: amount,
  network_mode: text,
  networks: named(section({ aliases: texts, driver_opts: textMap })),
  oom_score_adj: integer,
  pid: text,
  pids_limit: integer,
  platform: text,
  ports: z.array(
    section({ name: text, mode: text, host_ip: text, target: count, published: z.coerce.string(), protocol: text }),
  ),
  privileged: flag,
  // Compose has left out the services whose profiles are off.
  profiles: texts,
  pull_policy: text,
  read_only: flag,
  restart: text,
  scale: count,
  secrets: FileReferences,
  security_opt: texts,
  shm_size: amount,
  stdin_open: flag,
  stop_grace_period: nanos,
  stop_signal: text,
  storage_opt: textMap,
  sysctls: textMap,
  tmpfs: texts,
  tty: flag,
  ulimits: named(Ulimit),
  user: text,
  userns_mode: text,
  uts: text,
  volumes: z.array(ServiceVolume),
  working_dir: text,
};
const Service = section(SERVICE_KEYS);
export type Service = z.infer<typeof Service>;

const OBJECT_KEYS = { name: text, external: flag, labels: textMap };

const Network = section({
  ...OBJECT_KEYS,
  driver: text,
  driver_opts: textMap,
  ipam: section({ driver: text, config: z.array(section({ subnet: text, gateway: text, ip_range: text })) }),
  internal: flag,
  attachable: flag,
  enable_ipv4: z.literal(true, 'an overlay network always has IPv4; remove the key'),
  enable_ipv6: flag,
});
export type Network = z.infer<typeof Network>;

const Topologies = z.array(section({ segments: named(z.coerce.string()) }));

const ClusterSpec = section({
  group: text,
  access_mode: section({
    scope: z.enum(['single', 'multi']),
    sharing: z.enum(['none', 'readonly', 'onewriter', 'all']),
    mount_volume: section({ fs_type: text, mount_flags: texts }),
    block_volume: section({}),
  }),
  accessibility_requirements: section({ requisite: Topologies, preferred: Topologies }),
  capacity_range: section({ required_bytes: size, limit_bytes: size }),
  secrets: z.array(section({ key: text, secret: text })),
  availability: z.enum(['active', 'pause', 'drain']),
});
export type ClusterSpec = z.infer<typeof ClusterSpec>;

const Volume = section({ ...OBJECT_KEYS, driver: text, driver_opts: textMap, 'x-cluster-spec': ClusterSpec });

const FileSource = section({ ...OBJECT_KEYS, file: text, environment: text, content: text, template_driver: text });
export type FileSource = z.infer<typeof FileSource>;

export const Project = section({
  name: text,
  services: named(Service),
  networks: named(Network),
  volumes: named(Volume),
  secrets: named(FileSource),
  configs: named(FileSource),
});
export type Project = z.infer<typeof Project>;
