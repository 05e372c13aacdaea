import { isContainer } from '../../../core/util/collections.ts';
import type { Findings, KeyPath } from './findings.ts';
import { Project } from './project.ts';

type Answers = Record<string, string>;

const all = (keys: string[], answer: string): Answers => Object.fromEntries(keys.map((key) => [key, answer]));
const under = (parent: string, answers: Answers): Answers =>
  Object.fromEntries(Object.entries(answers).map(([key, answer]) => [`${parent}.${key}`, answer]));

/** Keys without which a service still does its work. */
export const IGNORED: Answers = under('services', {
  annotations: 'a task has none; use labels',
  container_name: "the cluster names containers; others reach this one by its service's name, or by a network alias",
  expose: 'services on one network reach all ports of each other',
  'ports.app_protocol': 'it only describes the port',
  'volumes.bind.selinux': 'a mount is not relabelled; on a node with SELinux, label the path with chcon',
  oom_kill_disable: 'a task that runs out of memory is killed and replaced',
  ...all(['attach', 'develop'], 'it is for docker compose on your own machine'),
  ...all(['cpu_shares', 'cpu_count', 'cpu_percent'], 'use cpus, or deploy.resources.reservations.cpus'),
  ...all(['networks.priority', 'networks.gw_priority'], "the node chooses a task's default route"),
});

/** Keys without which it would not. */
export const REFUSED: Answers = {
  ...under('services', {
    ...all(['blkio_config', 'cgroup', 'cgroup_parent'], "a task's cgroup cannot be set; remove the key"),
    ...all(['cpu_rt_period', 'cpu_rt_runtime'], 'a task cannot have real-time scheduling; remove the key'),
    cpuset: 'a task cannot be pinned to CPUs; limit it with cpus',
    credential_spec: 'it is for Windows containers, and nodes run Linux; remove the key',
    device_cgroup_rules: 'list each device under devices',
    domainname: 'put the whole name in hostname',
    ...all(['models', 'provider'], 'only docker compose can run it; use a service with an image'),
    ...all(
      ['networks.ipv4_address', 'networks.ipv6_address', 'networks.link_local_ips', 'networks.mac_address'],
      'the cluster chooses addresses; remove the key, and reach the service by its name or an alias',
    ),
    'networks.interface_name': "the node names a task's interfaces; remove the key",
    ...all(
      ['pre_start', 'post_start', 'pre_stop'],
      'a task has no hooks; use the entrypoint, or a job that the service depends on',
    ),
    runtime:
      "a task uses its engine's default runtime; set default-runtime in the node's daemon.json, and remove the key",
    use_api_socket: 'mount /var/run/docker.sock under volumes',
    volumes_from: 'tasks may run on different nodes; name the same volumes in both services',
    ...all(
      ['gpus', 'deploy.resources.reservations.devices'].flatMap((key) => [`${key}.device_ids`, `${key}.options`]),
      "the cluster chooses among a node's GPUs; give only a count",
    ),
  }),
  ...all(['networks.ipam.options', 'networks.ipam.config.aux_addresses'], 'give a subnet, and narrow it with ip_range'),
  ...all(['secrets.driver', 'secrets.driver_opts'], 'there are no secret drivers; use file or environment'),
  models: 'only docker compose can run it; use a service with an image',
};

/** Without the names that the user chose and the places in lists: `services.networks.priority`. */
function kindOf(path: KeyPath): string {
  const isName = (at: number): boolean => at === 1 || (at === 3 && path[2] === 'networks');
  return path.filter((key, at) => typeof key === 'string' && !isName(at)).join('.');
}

function answer(path: KeyPath, findings: Findings): void {
  const kind = kindOf(path);
  if (Object.hasOwn(IGNORED, kind)) findings.at(...path).warn(`ignored: ${IGNORED[kind]}`);
  else if (Object.hasOwn(REFUSED, kind)) findings.at(...path).refuse(`not supported: ${REFUSED[kind]}`);
  else findings.at(...path).refuse('this version of Starling does not know the key; remove it, or upgrade Starling');
}

function remove(node: unknown, [key = '', ...rest]: KeyPath): void {
  if (!isContainer(node)) return;
  if (rest.length === 0) delete node[String(key)];
  else remove(node[String(key)], rest);
}

/** Answers for each key that cannot be mapped, and goes on without it so that the file's other faults are found too. */
export function readProject(output: unknown, findings: Findings): Project {
  const { data, error } = Project.safeParse(output);
  if (data) return data;
  const rest = structuredClone(output);
  for (const issue of error?.issues ?? []) {
    const isUnmapped = issue.code === 'unrecognized_keys';
    for (const path of isUnmapped ? issue.keys.map((key) => [...issue.path, key]) : [issue.path]) {
      if (isUnmapped) answer(path, findings);
      else findings.at(...path).refuse(issue.message);
      remove(rest, path);
    }
  }
  const second = Project.safeParse(rest);
  if (!second.success) findings.throwFaults();
  return second.data ?? {};
}
