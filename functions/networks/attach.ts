import { mappedPorts } from '../../core/driver/read-options.ts';
import type { PortConfig } from '../../core/engine/service-spec.ts';
import { hasLocalIngress } from '../../core/protocol/ingress.ts';
import type { IngressPort } from '../../core/protocol/networks.ts';
import { sameJson, unique } from '../../core/util/collections.ts';
import { type Commit, Conflict, type Store } from '../store/store.ts';
import { handleOf } from '../tasks/ids.ts';
import { isIngress } from './ports.ts';
import { type Attachment, attachments, type Network, type NetworkedService, networks } from './records.ts';
import { prefixOf, spanOf } from './subnets.ts';
import { Unavailable } from './unavailable.ts';
import { claimVirtualIp, releaseVirtualIp } from './virtual-ips.ts';

const overlaysOf = (service: NetworkedService | undefined): string[] =>
  service?.removed ? [] : (service?.networks ?? []).map(({ id }) => id);

/** Takes the service onto and off its networks, with a virtual IP on each. Its ports have been claimed already. */
export async function claimAddresses<T extends NetworkedService>(
  store: Store,
  commit: Commit,
  before: NetworkedService | undefined,
  after: T,
): Promise<T> {
  const ports = after.endpoint?.ports ?? [];
  const virtualIps: Record<string, string> = {};
  for (const id of unique([...overlaysOf(after), ...overlaysOf(before)])) {
    const address = await attachTo(store, commit, id, { before, after }, ports);
    if (address) virtualIps[id] = address;
  }
  const hasEndpoint = ports.length > 0 || Object.keys(virtualIps).length > 0;
  return { ...after, endpoint: hasEndpoint ? { ports, virtualIps } : undefined };
}

/** Joins, stays on or leaves one network. Returns the service's virtual IP there, with the prefix length. */
async function attachTo(
  store: Store,
  commit: Commit,
  networkId: string,
  { before, after: service }: { before: NetworkedService | undefined; after: NetworkedService },
  ports: PortConfig[],
): Promise<string | undefined> {
  const key = attachments(networkId).at(handleOf(service.id));
  const [stored, present] = await Promise.all([store.get(networks.at(networkId)), store.get(key)]);
  if (!stored || stored.value.removed) {
    throw new Unavailable(`network ${stored?.value.name ?? networkId} has been removed; name another in an update`);
  }
  // The service can be seen a moment before the attachment that was committed with it.
  if (overlaysOf(before).includes(networkId) !== (present !== undefined)) throw new Conflict();
  const network = stored.value;
  const belongs = overlaysOf(service).includes(networkId);
  if (belongs !== (present !== undefined)) {
    commit.update(stored, { ...network, users: network.users + (belongs ? 1 : -1) });
  }

  const held = present?.value.virtualIp;
  const isBalanced = belongs && service.spec.EndpointSpec?.Mode !== 'dnsrr';
  if (held && !isBalanced) await releaseVirtualIp(store, commit, network, held);
  const virtualIp = isBalanced ? (held ?? (await claimVirtualIp(store, commit, network))) : undefined;

  const wanted = belongs ? { ...attachmentOf(service, network, ports), virtualIp } : undefined;
  if (sameJson(wanted, present?.value)) commit.check(key, present);
  else if (wanted) commit.save(key, present, wanted);
  else if (present) commit.delete(present);
  return virtualIp && `${virtualIp}/${prefixOf(spanOf(network.subnet))}`;
}

function attachmentOf({ id, spec }: NetworkedService, network: Network, ports: PortConfig[]): Attachment {
  const published = network.ingress
    ? mappedPorts(ports.filter(isIngress), spec.TaskTemplate?.ContainerSpec).map(ingressPort)
    : [];
  return {
    id,
    name: spec.Name ?? '',
    aliases: unique(spec.TaskTemplate?.Networks?.find(({ Target }) => Target === network.id)?.Aliases ?? []),
    ...(network.ingress && hasLocalIngress(spec.Labels) ? { ports: [], localPorts: published } : { ports: published }),
  };
}

function ingressPort({ Protocol, PublishedPort = 0, TargetPort = 0 }: PortConfig): IngressPort {
  return { protocol: Protocol === 'udp' ? 'udp' : 'tcp', published: PublishedPort, target: TargetPort };
}
