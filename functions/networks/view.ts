import type { NetworkAttachment, NetworkMembers, NetworkReply } from '../../core/engine/replies.ts';
import { HOST_NETWORK_ID } from '../../core/protocol/networks.ts';
import { isDefined, unique } from '../../core/util/collections.ts';
import { metaOf, timeOf } from '../http/views.ts';
import { values } from '../store/store.ts';
import type { Revision, Task } from '../tasks/records.ts';
import { taskKey } from '../tasks/records.ts';
import type { NetworksContext } from './context.ts';
import { predefinedNetworks, type ShownNetwork } from './find.ts';
import { readMembers } from './members.ts';
import { type NetworkedService, networks } from './records.ts';

export const driverOf = ({ id }: ShownNetwork): string => (id === HOST_NETWORK_ID ? 'host' : 'overlay');

function optionsOf({ options, vni }: ShownNetwork): Record<string, string> {
  return vni === undefined ? options : { ...options, 'com.docker.network.driver.overlay.vxlanid_list': `${vni}` };
}

export function networkView(network: ShownNetwork): NetworkReply {
  const { subnet, range, gateway, auxiliary } = network;
  return {
    Name: network.name,
    Id: network.id,
    Created: timeOf(network.createdAt),
    Scope: 'swarm',
    Driver: driverOf(network),
    EnableIPv4: true,
    EnableIPv6: false,
    IPAM: {
      Driver: 'default',
      Options: null,
      Config: subnet ? [{ Subnet: subnet, IPRange: range, Gateway: gateway, AuxiliaryAddresses: auxiliary }] : [],
    },
    Internal: network.internal,
    Attachable: network.attachable,
    Ingress: network.ingress,
    ConfigFrom: { Network: '' },
    ConfigOnly: false,
    Containers: {},
    Options: optionsOf(network),
    Labels: network.labels,
  };
}

/** What `--verbose` adds: the nodes that carry the network, and the tasks that take its traffic. */
export async function membersView(
  { store, fleet }: NetworksContext,
  networkId: string,
  only?: NetworkedService[],
): Promise<NetworkMembers> {
  const [members, nodes] = await Promise.all([readMembers(store, networkId), fleet.nodes()]);
  const listed = [...members.services.values()].filter(
    ({ attachment }) => only?.some(({ spec }) => spec.Name === attachment.name) ?? true,
  );
  const services = listed.map(async ({ attachment, groups }, index) => {
    const endpoints = [...groups.values()].flat();
    const tasks = await store.getMany(endpoints.map(({ taskId }) => taskKey(taskId)));
    const shown = {
      VIP: attachment.virtualIp ?? '',
      Ports: [...attachment.ports, ...(attachment.localPorts ?? [])].map(
        ({ target, published }) => `Target: ${target}, Publish: ${published}`,
      ),
      LocalLBIndex: index,
      Tasks: endpoints.map(({ taskId, nodeId, address }, at) => ({
        Name: [attachment.name, tasks[at]?.value.slot, taskId].filter(isDefined).join('.'),
        EndpointID: taskId,
        EndpointIP: address,
        Info: { 'Host IP': nodes.get(nodeId)?.address ?? '' },
      })),
    };
    return [attachment.name, shown] as const;
  });
  const peers = [...members.leases.keys()].flatMap((id) => nodes.get(id) ?? []);
  return {
    Peers: peers.map(({ description, address }) => ({ Name: description.Hostname, IP: address })),
    Services: Object.fromEntries(await Promise.all(services)),
  };
}

/** Inside a task, a network has another shape than it has by itself. */
function embeddedView(network: ShownNetwork): NetworkAttachment['Network'] {
  const { subnet, range, gateway } = network;
  const IPAMOptions = {
    Driver: { Name: 'default' },
    Configs: subnet ? [{ Subnet: subnet, Range: range, Gateway: gateway }] : undefined,
  };
  return {
    ...metaOf(network),
    Spec: {
      Name: network.name,
      Labels: network.labels,
      DriverConfiguration: { Name: driverOf(network), Options: network.options },
      Internal: network.internal,
      Attachable: network.attachable,
      Ingress: network.ingress,
      IPAMOptions,
      Scope: 'swarm',
    },
    DriverState: { Name: driverOf(network), Options: optionsOf(network) },
    IPAMOptions,
  };
}

/** As in Swarm, the ingress network comes first. */
function networkIdsOf({ template, networks: overlays = [] }: Revision): string[] {
  const ingress = overlays.filter((overlay) => overlay.ingress).map(({ id }) => id);
  return [...ingress, ...(template.Networks ?? []).flatMap(({ Target }) => Target ?? [])];
}

export type AttachmentsOf = (task: Task, revision: Revision) => NetworkAttachment[] | undefined;

/** Reads what it takes to show the `NetworksAttachments` of tasks of these revisions. */
export async function loadAttachments(context: NetworksContext, revisions: Revision[]): Promise<AttachmentsOf> {
  const ids = unique(unique(revisions).flatMap(networkIdsOf));
  const stored = values((await context.store.getMany(ids.map(networks.at))).filter(isDefined));
  const predefined = ids.includes(HOST_NETWORK_ID) ? await predefinedNetworks(context) : [];
  const views = new Map([...predefined, ...stored].map((network) => [network.id, embeddedView(network)]));
  return (task, revision) => {
    const attached = networkIdsOf(revision).flatMap((id) => {
      const [Network, address] = [views.get(id), task.status.addresses?.[id]];
      return Network ? { Network, Addresses: address ? [address] : undefined } : [];
    });
    return attached.length > 0 ? attached : undefined;
  };
}
