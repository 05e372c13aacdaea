import type { PortConfig, TaskTemplate } from '../../../core/engine/service-spec.ts';
import type { Stack } from '../../../core/protocol/stacks.ts';
import type { Network, Service } from './project.ts';
import { fullName, type Scope, type ServiceScope, stackLabels } from './scope.ts';
import { sortedBy, unlessEmpty } from './values.ts';

/** Every engine has these. A service can join only `host`, which takes no aliases. */
const BUILT_IN = ['default', 'bridge', 'host', 'none'];
const EVERY_ADDRESS = ['0.0.0.0', '::'];

/** As with `docker stack deploy`, only the networks that a service joins. */
export function stackNetworks(scope: Scope, joined: Set<string | undefined>): Stack['Networks'] {
  return Object.entries(scope.project.networks ?? {}).flatMap(([key, network]) => {
    const Name = fullName(scope, 'networks', key);
    const findings = scope.findings.at('networks', key);
    if (network.external) return [];
    if (joined.has(Name)) return { Name, ...overlay(network, { ...scope, findings }) };
    if (key !== 'default') findings.warn('not created, as no service joins it');
    return [];
  });
}

function overlay(network: Network, scope: Scope): Stack['Networks'][number] {
  const { driver = 'overlay', ipam = {} } = network;
  const isBridge = driver === 'bridge';
  if (isBridge) {
    scope.findings.at('driver').warn('a bridge ends at its node, so this becomes an overlay network');
    if (network.driver_opts) scope.findings.at('driver_opts').warn('ignored: they are options of a bridge');
  } else if (driver !== 'overlay') {
    scope.findings
      .at('driver')
      .refuse(`a stack's networks are overlays; create a ${driver} network on each node, and name it in network_mode`);
  }
  const Config = ipam.config?.map((pool) => ({ Subnet: pool.subnet, IPRange: pool.ip_range, Gateway: pool.gateway }));
  return {
    Driver: 'overlay',
    Options: isBridge ? undefined : network.driver_opts,
    IPAM: unlessEmpty({ Driver: ipam.driver, Config }),
    Internal: network.internal,
    Attachable: network.attachable,
    EnableIPv6: network.enable_ipv6,
    Labels: stackLabels(scope, network.labels),
  };
}

export function attachments(service: Service, scope: ServiceScope): TaskTemplate['Networks'] {
  const joined = Object.entries(service.networks ?? {}).map(([key, { aliases = [], driver_opts }]) => {
    const Target = fullName(scope, 'networks', key);
    if (BUILT_IN.includes(Target) && Target !== 'host') {
      const mode = Target === 'none' ? 'none' : 'bridge';
      scope.findings
        .at('networks', key)
        .refuse(`${Target} is each node's own network; use network_mode: ${mode} instead`);
    }
    const Aliases = BUILT_IN.includes(Target) ? aliases : [...aliases, scope.key];
    return { Target, Aliases: unlessEmpty(Aliases), DriverOpts: driver_opts };
  });
  return unlessEmpty(sortedBy(joined, ({ Target }) => Target));
}

/** A link adds nothing to a shared network, unless it gives a second name. */
export function checkLinks(service: Service, { findings }: Scope): void {
  for (const key of ['links', 'external_links'] as const) {
    for (const [at, link] of (service[key] ?? []).entries()) {
      const [name, alias = name] = link.split(':');
      if (alias === name) findings.at(key, at).warn(`not needed: services on one network reach ${name} by its name`);
      else findings.at(key, at).refuse(`a link cannot rename; give ${name} the alias ${alias} under its networks`);
    }
  }
}

export function publishedPorts({ ports = [], network_mode }: Service, { findings }: Scope): PortConfig[] | undefined {
  if (network_mode === 'host' && ports.length > 0) {
    return findings.at('ports').warn("ignored: with network_mode host, the task listens on the node's own ports");
  }
  const configs = ports.flatMap(({ name, mode = 'ingress', host_ip, target, published, protocol = 'tcp' }, at) => {
    if (host_ip && !EVERY_ADDRESS.includes(host_ip)) {
      findings
        .at('ports', at)
        .refuse(
          `a port is published on every address, not only on ${host_ip}; remove the address, or remove the port and use starling port-forward`,
        );
    }
    // The routing mesh needs an overlay, so a task on one of its node's networks publishes on that node.
    const PublishMode = network_mode ? 'host' : mode;
    const numbers = portRange(published) ?? findings.at('ports', at).refuse('publish a port or range up to 65535');
    return (numbers ?? []).map((number) => ({
      Name: name,
      Protocol: protocol,
      TargetPort: target,
      PublishedPort: number || undefined,
      PublishMode,
    }));
  });
  return unlessEmpty(
    sortedBy(
      configs,
      (port) => port.PublishedPort ?? 0,
      (port) => port.TargetPort,
      (port) => port.Protocol,
      (port) => port.PublishMode,
    ),
  );
}

function portRange(published = '0'): number[] | undefined {
  const [, from, to = from] = /^(\d+)(?:-(\d+))?$/.exec(published) ?? [];
  const [first, last] = [Number(from), Number(to)];
  return first <= last && last <= 65_535 ? Array.from({ length: last - first + 1 }, (_, at) => first + at) : undefined;
}
