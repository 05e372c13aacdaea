import type { NetworkInfo } from 'dockerode';
import { storedOptions } from '../../core/driver/read-options.ts';
import type { Observation, Task } from '../contracts/task.ts';

/** Where a task that chose one of the node's own networks is found: at its IPv4 address, unless it advertises IPv6. */
export function nodeAddressOf(task: Task, networks: Record<string, NetworkInfo>): Pick<Observation, 'nodeAddress'> {
  const { network_mode, advertise_ipv6_address } = storedOptions(task.spec.template.ContainerSpec);
  const [first] = Object.entries(networks);
  if (first === undefined || !(network_mode || advertise_ipv6_address)) return {};
  const [networkName, endpoint] = first;
  const [ip, prefix] = advertise_ipv6_address
    ? [endpoint.GlobalIPv6Address, endpoint.GlobalIPv6PrefixLen]
    : [endpoint.IPAddress, endpoint.IPPrefixLen];
  return ip ? { nodeAddress: { networkId: endpoint.NetworkID, networkName, address: `${ip}/${prefix}` } } : {};
}
