import type { NetworkService, NetworkView } from '../../core/protocol/networks.ts';

const idOf = (name: string) => name.toLowerCase().replace(/\W|_/g, '').padEnd(25, '0');

/** A service whose tasks, at these addresses, are all on the node `peer`. */
export function serviceOf(name: string, addresses: string[], more: Partial<NetworkService> = {}): NetworkService {
  const endpoints = addresses.map((address, at) => ({ taskId: idOf(`task${at}x`), nodeId: idOf('peer'), address }));
  return { id: idOf(name), name, aliases: [], ports: [], endpoints, ...more };
}

/** The network 10.N.0.0/16, in which this node is .0.2 and one peer, at 192.0.2.2, is .0.3. */
export function viewOf(name: string, number: number, more: Partial<NetworkView> = {}): NetworkView {
  return {
    ...{ epoch: 1, version: 1, id: idOf(name), name, subnet: `10.${number}.0.0/16`, vni: number },
    ...{ internal: false, attachable: false, ingress: false, encrypted: false, removed: false },
    lease: { revision: 'r1', address: `10.${number}.0.2`, blocks: [] },
    peers: [{ nodeId: idOf('peer'), address: '192.0.2.2', overlayAddress: `10.${number}.0.3` }],
    services: [],
    ...more,
  };
}
