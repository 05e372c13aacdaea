import type { IngressPort, NetworkService, NetworkView } from '../../../core/protocol/networks.ts';
import { unique } from '../../../core/util/collections.ts';
import type { NodeNetworks } from '../data-plane.ts';
import { engineNameOf } from '../names.ts';
import { type HeldPort, keyOf } from './listeners.ts';

/** A published port, as this host answers it. */
export interface PortPlan extends IngressPort {
  /** The tasks' addresses on the ingress network. */
  backends: string[];
  /** With `starling.ingress=local`: where the same tasks get the connections that keep their client's address. */
  direct?: string[];
  /** The host's IPv4 addresses at which another program has the port. */
  except: string[];
  /** The same for IPv6, where `::` stands for them all. */
  exceptIpv6: string[];
  /** Where the IPv6 proxy listens for it, if it does. */
  proxyPort?: number;
}

export function publishedBy({ ports, localPorts = [] }: NetworkService): IngressPort[] {
  return [...ports, ...localPorts];
}

export function planPorts(view: NetworkView, state: NodeNetworks, held: HeldPort[]): PortPlan[] {
  const homeward = homewardAddresses(view, state);
  return view.services
    .flatMap(({ ports, localPorts = [], endpoints }) => {
      const backends = endpoints.map(({ address }) => address).sort();
      const here = backends.filter((address) => homeward.has(address));
      const direct = here.flatMap((address) => homeward.get(address) ?? []);
      return [
        ...ports.map((port) => ({ ...port, backends })),
        ...localPorts.map((port) => ({ ...port, backends: here, direct })),
      ];
    })
    .filter(({ published, target }) => published > 0 && target > 0)
    .flatMap((port) => {
      const holder = held.find(({ Port }) => Port === keyOf(port));
      if (holder && !holder.Addresses) return [];
      const { Addresses: except = [], ipv6 = [] } = holder ?? {};
      // A client of `localhost` tries ::1 first, and must go on to find the program.
      return { ...port, except, exceptIpv6: except.includes('127.0.0.1') ? unique([...ipv6, '::1']) : ipv6 };
    });
}

/**
 * For each task on this node, by its address on the ingress network: its address on the network of its default route.
 * A reply to a real client leaves that way, and a request that came in by another would fail a reverse path check. The
 * engine gives that route to the first network by name that is not internal, which the ingress network never is.
 */
function homewardAddresses(ingress: NetworkView, { views, tasks }: NodeNetworks): Map<string, string> {
  const outward = views
    .filter(({ internal }) => !internal)
    .toSorted((a, b) => (engineNameOf(a) < engineNameOf(b) ? -1 : 1));
  return new Map(
    tasks.flatMap(({ addresses }) => {
      const on = ({ id }: NetworkView): string[] => addresses.flatMap((it) => (it.networkId === id ? it.address : []));
      return on(ingress).map((address) => [address, outward.flatMap(on)[0] ?? address] as const);
    }),
  );
}
