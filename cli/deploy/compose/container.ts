import type { ContainerSpec, FileTarget } from '../../../core/engine/container-spec.ts';
import { unique } from '../../../core/util/collections.ts';
import { mounts } from './mounts.ts';
import type { Service } from './project.ts';
import { fullName, type ServiceScope, stackLabels } from './scope.ts';
import type { Spelling } from './spellings.ts';
import { optionLabels } from './task-options.ts';
import { sortedBy, unlessEmpty } from './values.ts';

const READABLE_BY_ALL = 0o444;

export function containerSpec(service: Service, scope: ServiceScope): ContainerSpec {
  const environment = Object.entries(service.environment ?? {});
  const ulimits = Object.entries(service.ulimits ?? {});
  return {
    Image: service.image,
    Labels: stackLabels(scope, { ...service.labels, ...optionLabels(service, scope.findings) }),
    ...commandLine(service, scope),
    Hostname: service.hostname,
    Env: unlessEmpty(environment.map(([name, value]) => (value === null ? name : `${name}=${value}`)).sort()),
    Dir: service.working_dir,
    User: service.user,
    Groups: service.group_add,
    Privileges: { NoNewPrivileges: false },
    Init: service.init,
    StopSignal: service.stop_signal,
    TTY: service.tty,
    OpenStdin: service.stdin_open,
    ReadOnly: service.read_only,
    Mounts: mounts(service, scope),
    StopGracePeriod: service.stop_grace_period,
    Healthcheck: healthcheck(service),
    Hosts: unlessEmpty(hosts(service.extra_hosts ?? [], scope.spelling)),
    DNSConfig: unlessEmpty({ Nameservers: service.dns, Search: service.dns_search, Options: service.dns_opt }),
    Secrets: references(service, 'secrets', scope)?.map(({ name, File }) => ({ File, SecretName: name })),
    Configs: references(service, 'configs', scope)?.map(({ name, File }) => ({ File, ConfigName: name })),
    Isolation: service.isolation,
    Sysctls: service.sysctls,
    ...capabilities(service),
    Ulimits: unlessEmpty(
      sortedBy(ulimits, ([name]) => name).map(([Name, { soft = 0, hard = 0 }]) => ({ Name, Soft: soft, Hard: hard })),
    ),
    OomScoreAdj: service.oom_score_adj,
  };
}

function commandLine({ entrypoint, command }: Service, { findings }: ServiceScope): ContainerSpec {
  if (entrypoint?.length !== 0) return { Command: entrypoint, Args: unlessEmpty(command) };
  // A spec cannot hold an empty entrypoint, but a command that takes its place comes to the same.
  if (!command?.length) findings.at('entrypoint').refuse('an empty entrypoint leaves nothing to run; add a command');
  return { Command: command };
}

function healthcheck({ healthcheck: check }: Service): ContainerSpec['Healthcheck'] {
  if (check?.disable) return { Test: ['NONE'] };
  return (
    check && {
      Test: check.test,
      Interval: check.interval,
      Timeout: check.timeout,
      StartPeriod: check.start_period,
      StartInterval: check.start_interval,
      Retries: check.retries,
    }
  );
}

/** From `NAME=ADDRESS`, or an older Compose's `NAME:ADDRESS`, to the lines of a hosts file. */
function hosts(entries: string[], spelling: Spelling): string[] {
  const split = (entry: string): string[] => entry.split(/[=:](.*)/, 2);
  const written = spelling.hosts.map(split);
  const place = ([name, address]: string[]): number => {
    const exact = written.findIndex((each) => each[0] === name && each[1] === address);
    return exact >= 0 ? exact : written.findIndex((each) => each[0] === name);
  };
  return sortedBy(entries.map(split), place, (host) => host.join(':')).map(([name, address]) => `${address} ${name}`);
}

function references(
  service: Service,
  kind: 'secrets' | 'configs',
  scope: ServiceScope,
): { name: string; File: FileTarget }[] | undefined {
  const files = (service[kind] ?? []).map(({ source = '', target = source, uid = '0', gid = '0', mode }) => {
    const isDefault =
      kind === 'secrets' && target === `/run/secrets/${source}` && !scope.spelling.secretTargets.includes(target);
    const File = { Name: isDefault ? source : target, UID: uid, GID: gid, Mode: mode ?? READABLE_BY_ALL };
    return { name: fullName(scope, kind, source), File };
  });
  return unlessEmpty(sortedBy(files, ({ name }) => name));
}

function capabilities({ cap_add = [], cap_drop = [] }: Service): ContainerSpec {
  const canonical = (names: string[]): string[] => {
    const bare = names.map((name) => name.trim().toUpperCase().replace(/^CAP_/, ''));
    return bare.includes('ALL') ? ['ALL'] : unique(bare.map((name) => `CAP_${name}`)).sort();
  };
  const added = canonical(cap_add);
  const dropped = canonical(cap_drop).filter((name) => !added.includes(name));
  return { CapabilityAdd: unlessEmpty(added), CapabilityDrop: unlessEmpty(dropped) };
}
