import type { PortConfig } from '../../core/engine/service-spec.ts';

/** The engine's form: the host's ports by `80/tcp`. */
type PortMap = Record<string, { HostPort: string }[] | null>;

function hostPorts(ports: PortConfig[]): PortConfig[] {
  return ports.filter(({ PublishMode }) => PublishMode?.toLowerCase() === 'host');
}

function protocolOf({ Protocol }: PortConfig): string {
  return Protocol?.toLowerCase() || 'tcp';
}

function keyOf(port: PortConfig): string {
  return `${port.TargetPort ?? 0}/${protocolOf(port)}`;
}

/** The host's ports that the spec names, each as `80/tcp`. */
export function fixedHostPorts(ports: PortConfig[]): string[] {
  return hostPorts(ports).flatMap((port) => (port.PublishedPort ? `${port.PublishedPort}/${protocolOf(port)}` : []));
}

export function portBindings(ports: PortConfig[]): PortMap {
  const bindings: PortMap = {};
  for (const port of hostPorts(ports)) {
    const HostPort = port.PublishedPort ? String(port.PublishedPort) : '';
    bindings[keyOf(port)] = [...(bindings[keyOf(port)] ?? []), { HostPort }];
  }
  return bindings;
}

/** The spec's host-mode ports, with the number that the engine chose wherever the spec left it open. */
export function publishedPorts(ports: PortConfig[], bound: PortMap): PortConfig[] {
  const wanted = hostPorts(ports);
  const identity = (port: PortConfig, published: number | undefined): string => `${keyOf(port)} ${published}`;
  const taken = new Set(wanted.map((port) => identity(port, port.PublishedPort)));
  return wanted.flatMap((port) => {
    const PublishedPort =
      port.PublishedPort ||
      bound[keyOf(port)]?.map(({ HostPort }) => Number(HostPort)).find((chosen) => !taken.has(identity(port, chosen)));
    if (PublishedPort === undefined) return [];
    taken.add(identity(port, PublishedPort));
    return [{ ...port, Protocol: protocolOf(port), PublishMode: 'host', PublishedPort }];
  });
}
