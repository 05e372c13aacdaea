import type { PortConfig } from '../../core/engine/service-spec.ts';
import type { Node } from '../nodes/records.ts';
import type { NetworksContext } from './context.ts';
import { isIngress, keyOf } from './ports.ts';
import type { NetworkedService } from './records.ts';

const NODES_NAMED = 10;

export function listOfNodes(names: string[]): string {
  const more = names.length - NODES_NAMED;
  return names.toSorted().slice(0, NODES_NAMED).join(', ') + (more > 0 ? ` and ${more} more` : '');
}

/** Says on which nodes a program of the host's keeps an ingress port from its service, if on any. */
function whereTaken(port: PortConfig, nodes: Node[]): string | undefined {
  if (!isIngress(port)) return undefined;
  const places = nodes.flatMap(({ description: { Hostname, Networking } }) => {
    const taken = Networking?.TakenPorts?.find(({ Port }) => Port === keyOf(port));
    if (taken === undefined) return [];
    if (taken.Addresses?.length === 0) return `${Hostname} (on IPv6)`;
    return taken.Addresses ? `${Hostname} (at ${taken.Addresses.join(' and ')})` : Hostname;
  });
  return places.length > 0 ? `taken by another program on ${listOfNodes(places)}` : undefined;
}

/** What a node that is down last said may no longer hold. */
export async function presentNodes({ fleet }: NetworksContext): Promise<Node[]> {
  return [...(await fleet.nodes()).values()].filter(({ status }) => status.state !== 'down');
}

export function takenPorts({ endpoint }: NetworkedService, nodes: Node[]): { port: string; where: string }[] {
  return (endpoint?.ports ?? []).flatMap((port) => {
    const where = whereTaken(port, nodes);
    return where ? { port: keyOf(port), where } : [];
  });
}

export async function portWarnings(context: NetworksContext, service: NetworkedService): Promise<string[]> {
  if (!service.endpoint?.ports.some(isIngress)) return [];
  return takenPorts(service, await presentNodes(context)).map(
    ({ port, where }) => `port ${port} is ${where}, which keeps it; stop that program, or publish another port`,
  );
}

/**
 * The service as it is shown. `docker service inspect` drops the fields that Swarm does not have, so this is said in the
 * port's name in the `Endpoint`, which no client sends back.
 */
export async function withTakenPorts<T extends NetworkedService>(context: NetworksContext, service: T): Promise<T> {
  const { endpoint } = service;
  if (!endpoint?.ports.some(isIngress)) return service;
  const nodes = await presentNodes(context);
  const ports = endpoint.ports.map((port) => {
    const where = whereTaken(port, nodes);
    return where ? { ...port, Name: port.Name ? `${port.Name}: ${where}` : where } : port;
  });
  return { ...service, endpoint: { ...endpoint, ports } };
}
