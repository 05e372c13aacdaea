import { IFNAME_OPTION, sysctlsFor } from '../../core/engine/endpoint-options.ts';
import { HOST_NETWORK_ID } from '../../core/protocol/networks.ts';
import { isDefined } from '../../core/util/collections.ts';
import { type Attachment, type Task, TaskFailure } from '../contracts/task.ts';

/** Before this, the engine takes no MAC for an endpoint, and itself derives the same one from the address. */
export const ENDPOINT_MAC_API = 44;
/** From Docker 27, the engine sets an interface's sysctls itself. */
const ENDPOINT_SYSCTLS_API = 46;
const ENDPOINT_IFNAME_API = 48;

export function endpointSettings({ address, mac, options = {} }: Attachment, api: number): object {
  return {
    IPAMConfig: { IPv4Address: address },
    ...(api >= ENDPOINT_MAC_API && { MacAddress: mac }),
    ...(api >= ENDPOINT_SYSCTLS_API && Object.keys(options).length > 0 && { DriverOpts: options }),
  };
}

/** Rejects a task whose interface would not get the name that it asks for. */
export function requireEndpointSupport({ attachments = [] }: Task, api: number): void {
  if (api >= ENDPOINT_IFNAME_API || !attachments.some(({ options }) => options?.[IFNAME_OPTION])) return;
  throw new TaskFailure(
    `${IFNAME_OPTION} needs Docker 28 (API 1.${ENDPOINT_IFNAME_API}) or later; this node's engine has API 1.${api}`,
  );
}

/**
 * The container's sysctls. Older engines add its interfaces before they set these, and number them by the network's
 * name with internal networks last, so there each interface's own can be among them.
 */
export function containerSysctls({ spec, attachments = [] }: Task, api: number): Record<string, string> | undefined {
  const given = spec.template.ContainerSpec?.Sysctls;
  if (api >= ENDPOINT_SYSCTLS_API) return given;
  const own = attachments
    .toSorted((a, b) => Number(!!a.isInternal) - Number(!!b.isInternal) || (a.network < b.network ? -1 : 1))
    .flatMap(({ options = {} }, at) => sysctlsFor(`eth${at}`, options));
  return own.length === 0 ? given : { ...given, ...Object.fromEntries(own) };
}

/** Older engines create a container on one network only, so the rest are connected before it starts. */
export function networkingConfig({ attachments: [first] = [] }: Task, api: number): object | undefined {
  return first && { NetworkingConfig: { EndpointsConfig: { [first.network]: endpointSettings(first, api) } } };
}

/** The agent's resolver goes first. For a name that is not the cluster's, it sends the engine on to the service's. */
export function networkHostConfig({ spec: { template }, attachments = [] }: Task): object {
  const isOnHost = template.Networks?.some(({ Target }) => Target === HOST_NETWORK_ID);
  const resolver = attachments.map((attachment) => attachment.resolver).find(isDefined);
  const own = template.ContainerSpec?.DNSConfig?.Nameservers;
  const NetworkMode = isOnHost ? 'host' : attachments[0]?.network;
  return {
    ...(NetworkMode !== undefined && { NetworkMode }),
    Dns: resolver === undefined ? own : [resolver, ...(own ?? [])],
  };
}
