import { DriverOptions, OPTION_PREFIX } from '../../../core/driver/options.ts';
import { firstFault } from '../../../core/driver/values.ts';
import type { Findings } from './findings.ts';
import type { Service } from './project.ts';

/** What a node does unasked: it pulls when it can, and otherwise uses the image that it has. */
const USUAL_PULLS = ['missing', 'if_not_present'];

type Mapping = [key: keyof Service, option: keyof DriverOptions, value: unknown];

function mappings(service: Service): Mapping[] {
  const devices = service.devices?.map(({ source, target, permissions }) => ({
    host_path: source,
    container_path: target,
    cgroup_permissions: permissions,
  }));
  return [
    ['cpu_period', 'cpu_cfs_period', service.cpu_period],
    ['devices', 'devices', devices],
    ['ipc', 'ipc_mode', service.ipc],
    ['mac_address', 'mac_address', service.mac_address],
    ['network_mode', 'network_mode', service.network_mode],
    ['pid', 'pid_mode', service.pid],
    ['privileged', 'privileged', service.privileged],
    ['pull_policy', 'force_pull', service.pull_policy === 'always'],
    ['security_opt', 'security_opt', service.security_opt],
    ['shm_size', 'shm_size', service.shm_size],
    ['storage_opt', 'storage_opt', service.storage_opt],
    ['userns_mode', 'userns_mode', service.userns_mode],
    ['uts', 'uts_mode', service.uts],
  ];
}

/** The keys that Swarm's spec has no field for, as labels of the container. */
export function optionLabels(service: Service, findings: Findings): Record<string, string> {
  const { pull_policy = 'missing' } = service;
  if (![...USUAL_PULLS, 'always'].includes(pull_policy)) {
    findings.at('pull_policy').warn('ignored: a node pulls the image if it can, and otherwise uses its own copy');
  }
  const labels: Record<string, string> = {};
  for (const [key, option, value] of mappings(service)) {
    if (!value) continue;
    const label = OPTION_PREFIX + option;
    const spelled = typeof value === 'string' ? value : JSON.stringify(value);
    const fault = faultOf(option, spelled);
    if (fault) findings.at(key).refuse(fault);
    else if (service.labels?.[label] !== undefined)
      findings.at(key).refuse(`clashes with the label ${label}; keep one`);
    else labels[label] = spelled;
  }
  return labels;
}

function faultOf(option: keyof DriverOptions, value: string): string | undefined {
  if (value.startsWith('service:')) {
    return `tasks of two services may run on different nodes, so they cannot share a namespace; remove the key and reach ${value.slice('service:'.length)} by its name, or run both programs in one container`;
  }
  const { error } = DriverOptions.shape[option].safeParse(value);
  return error && firstFault(error).message;
}
