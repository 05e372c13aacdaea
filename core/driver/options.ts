import { z } from 'zod';
import { mountEntry, volumeEntry } from './mount-options.ts';
import {
  absolutePath,
  anyText,
  between,
  block,
  choice,
  expecting,
  listOf,
  mapOf,
  matching,
  scalar,
  size,
  yesOrNo,
} from './values.ts';

// Every option of Nomad's Docker driver. Validation and the tables in docs/reference/task-options.md come from here.

export const OPTION_PREFIX = 'starling.docker.';

interface Manual {
  /** A label's value. An option is JSON if its example is. */
  example: string;
  effect: string;
}

export const manual = z.registry<Manual>();

function option<T>(schema: z.ZodType<T>, example: string, effect: string): z.ZodOptional<z.ZodType<T>> {
  const label = z.preprocess((text, context) => {
    if (!/^[[{]/.test(example)) return text;
    try {
      return JSON.parse(String(text).trim());
    } catch {
      context.addIssue({ code: 'custom', message: expecting(`JSON such as ${example}`).error({ input: text }) });
      return z.NEVER;
    }
  }, schema);
  const optional = label.optional();
  manual.add(optional, { example, effect });
  return optional;
}

const NAME = '[a-zA-Z0-9][\\w.-]*';

function mode(...words: string[]): z.ZodType<string> {
  return matching(`${words.join(', ')} or container:NAME`, new RegExp(`^(${words.join('|')}|container:${NAME})$`));
}

function address(format: z.ZodType<string>, what: string): z.ZodType<string> {
  return scalar(what, (text) => format.safeParse(text).data);
}

const device = block({
  host_path: absolutePath,
  container_path: z.preprocess((path) => path || undefined, absolutePath.optional()).optional(),
  cgroup_permissions: z
    .preprocess((letters) => letters || 'rwm', matching('some of the letters r, w and m', /^(?!.*(.).*\1)[rwm]+$/))
    .default('rwm'),
});

const SECURITY_OPTIONS = [
  /^no-new-privileges(=(true|false))?$/,
  /^seccomp=(unconfined|builtin|\{.*\})$/s,
  /^apparmor=\S+$/,
  /^label=(disable|(user|role|type|level|filetype):\S+)$/,
  /^systempaths=unconfined$/,
];

/** Read into one spelling, so that the policy judges what the engine is sent. */
const securityOption = scalar(
  'no-new-privileges, apparmor=PROFILE, label=disable, label=PART:VALUE, systempaths=unconfined, seccomp=unconfined or seccomp={the profile itself}',
  (text) => {
    const spelled = text.replace(/^([a-z-]+):/, '$1=');
    return SECURITY_OPTIONS.some((form) => form.test(spelled)) ? spelled : undefined;
  },
);

/** The error leaves the value out, as it may be a password. */
const secretName = z
  .string()
  .trim()
  .regex(
    new RegExp(`^${NAME}$`),
    'expected the name of a secret that holds the login; a password does not belong in a label',
  );

export const DriverOptions = z.object({
  advertise_ipv6_address: option(
    yesOrNo,
    'true',
    "The task shows its IPv6 address on the node's network, not its IPv4",
  ),
  auth: option(secretName, 'registry-login', 'Names a secret that holds the login for the pull'),
  auth_soft_fail: option(yesOrNo, 'true', 'Pulls with no login when looking one up fails'),
  cpu_cfs_period: option(
    between(1_000, 1_000_000, 'microseconds, from 1000 to 1000000'),
    '50000',
    'The microseconds over which a CPU limit is measured; 100000 by default',
  ),
  cpu_hard_limit: option(yesOrNo, 'true', "Makes the task's CPU reservation its limit too"),
  devices: option(
    listOf(device),
    '[{"host_path": "/dev/fuse"}]',
    'Devices of the host. `container_path` defaults to `host_path`, and `cgroup_permissions` to `rwm`',
  ),
  force_pull: option(
    yesOrNo,
    'true',
    'Always pulls, and rejects the task if that fails, even with the image on the node',
  ),
  ipc_mode: option(
    mode('host', 'private', 'shareable', 'none'),
    'host',
    'The IPC namespace: `host`, `private`, `shareable`, `none` or `container:NAME`',
  ),
  ipv4_address: option(address(z.ipv4(), 'an IPv4 address'), '172.30.0.9', 'The address on the `network_mode` network'),
  ipv6_address: option(address(z.ipv6(), 'an IPv6 address'), 'fd00::9', 'The address on the `network_mode` network'),
  load: option(
    matching("a file's path inside the node's load_dir", /^(?!\/)(?!(.*\/)?\.\.(\/|$))[^\0\n]+$/),
    'web.tar',
    "Loads the image from this archive in the node's `load_dir`",
  ),
  mac_address: option(
    matching('a MAC address such as 02:42:ac:11:00:09', /^[0-9a-f]{2}(:[0-9a-f]{2}){5}$/i),
    '02:42:ac:11:00:09',
    "The container's MAC address",
  ),
  mounts: option(listOf(mountEntry), '[{"type": "tmpfs", "target": "/tmp"}]', 'Mounts, with the keys below'),
  network_mode: option(
    matching("bridge, host, none, container:NAME or a network's name", new RegExp(`^(container:)?${NAME}$`)),
    'lan',
    "`bridge`, `host`, `none`, `container:NAME`, or a network of the node's own engine",
  ),
  pid_mode: option(mode('host'), 'host', 'The PID namespace: `host` or `container:NAME`'),
  pids_limit: option(
    between(-1, 2 ** 22, 'a number of processes up to 4194304'),
    '200',
    'The most processes; 0 or -1 sets no limit',
  ),
  port_map: option(
    mapOf(between(1, 65_535, 'a port from 1 to 65535')),
    '{"http": 8080}',
    'Sends a published port, given by its name or its number, to this port of the container',
  ),
  privileged: option(yesOrNo, 'true', 'Privileged mode: every capability and device, and no confinement'),
  security_opt: option(
    listOf(securityOption),
    '["no-new-privileges"]',
    'As `docker run --security-opt`. A seccomp profile is given as its JSON, not as a path',
  ),
  shm_size: option(size, '128m', 'The size of `/dev/shm`'),
  storage_opt: option(mapOf(anyText), '{"size": "10G"}', "Options for the engine's storage driver"),
  userns_mode: option(choice('host'), 'host', "Leaves the engine's remapped user namespace"),
  uts_mode: option(choice('host'), 'host', "Shares the host's name"),
  volume_driver: option(
    matching("a volume driver's name", /^\S+$/),
    'rexray/ebs',
    "The driver of the named `volumes` and of the image's own",
  ),
  volumes: option(
    listOf(volumeEntry),
    '["/srv/data:/data:ro"]',
    'As `docker run --volume`: a path on the host, which is made if it is missing, or a named volume',
  ),
});
export type DriverOptions = z.infer<typeof DriverOptions>;

/** The options that Swarm's spec has fields for, and so are no labels. */
export const SWARM_OPTIONS = new Map<string, [flag: string, stackKey: string]>([
  ['args', ['IMAGE COMMAND ARG…', 'command']],
  ['cap_add', ['--cap-add', 'cap_add']],
  ['cap_drop', ['--cap-drop', 'cap_drop']],
  ['command', ['IMAGE COMMAND ARG…', 'command']],
  ['dns_options', ['--dns-option', '']],
  ['dns_search_domains', ['--dns-search', 'dns_search']],
  ['dns_servers', ['--dns', 'dns']],
  ['entrypoint', ['--entrypoint', 'entrypoint']],
  ['extra_hosts', ['--host', 'extra_hosts']],
  ['hostname', ['--hostname', 'hostname']],
  ['image', ['IMAGE', 'image']],
  ['interactive', ['', 'stdin_open']],
  ['labels', ['--container-label', 'labels']],
  ['logging', ['--log-driver, --log-opt', 'logging']],
  ['network_aliases', ['--network name=NETWORK,alias=ALIAS', 'networks.NETWORK.aliases']],
  ['readonly_rootfs', ['--read-only', 'read_only']],
  ['sysctl', ['--sysctl', 'sysctls']],
  ['tty', ['--tty', 'tty']],
  ['ulimit', ['--ulimit', 'ulimits']],
  ['work_dir', ['--workdir', 'working_dir']],
]);
