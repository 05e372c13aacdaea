import { HOST_NETWORK_ID } from '../../core/protocol/networks.ts';
import type { Subject } from '../http/action.ts';
import { findNamed } from '../http/lookup.ts';
import { type Access, subjectOf } from '../http/subject.ts';
import { values } from '../store/store.ts';
import type { NetworksContext } from './context.ts';
import { type Network, type NetworkSpec, networks } from './records.ts';
import { PREDEFINED_INGRESS, readRegistry } from './registry.ts';

/** A network as operators see it. The predefined ones have no record, and so only a spec and an ID. */
export type ShownNetwork = NetworkSpec & Pick<Network, 'id' | 'version' | 'createdAt' | 'updatedAt'> & Partial<Network>;

const HOST = { ...PREDEFINED_INGRESS, id: HOST_NETWORK_ID, name: 'host', ingress: false };

export async function predefinedNetworks({ store, cluster }: NetworksContext): Promise<ShownNetwork[]> {
  const [{ ingress }, { createdAt }] = await Promise.all([readRegistry(store), cluster.recent()]);
  const specs = ingress === undefined ? [HOST, PREDEFINED_INGRESS] : [HOST];
  return specs.map((spec) => ({ ...spec, version: 1, createdAt, updatedAt: createdAt }));
}

export async function listNetworks(context: NetworksContext): Promise<ShownNetwork[]> {
  const predefined = await predefinedNetworks(context);
  const stored = values(await context.store.list(networks)).filter(({ removed }) => !removed);
  return [...predefined.filter(({ id }) => !stored.some((network) => network.id === id)), ...stored];
}

export const networkSubject = (network: NetworkSpec & { id?: string }): Subject => subjectOf('network', network);

/** With `access`, the network is the route's own object, and is admitted. */
export async function findNetwork(context: NetworksContext, reference: string, access?: Access): Promise<ShownNetwork> {
  const isNamed = ({ id, name }: { id: string; name: string }): boolean =>
    reference.toLowerCase() === name || (reference.startsWith(`${name}0`) && id.startsWith(reference));
  const predefined = [HOST, PREDEFINED_INGRESS].some(isNamed) && (await predefinedNetworks(context)).find(isNamed);
  if (predefined) {
    access?.admit(networkSubject(predefined));
    return predefined;
  }
  const admitting = access && { access, subjectOf: networkSubject };
  return (await findNamed(context.store, 'network', networks, reference, { admitting })).value;
}
