import { isIPv6 } from 'node:net';
import { hasFeature, LOCAL_INGRESS } from '../../core/protocol/features.ts';
import { hasLocalIngress, INGRESS_LABEL } from '../../core/protocol/ingress.ts';
import type { Node } from '../nodes/records.ts';
import type { NetworksContext } from './context.ts';
import type { NetworkedService } from './records.ts';
import { listOfNodes, presentNodes } from './taken-ports.ts';

type Service = Pick<NetworkedService, 'spec' | 'networks'>;
type Judge = (service: Service, nodes: Node[]) => string | false;

const named = (nodes: Node[]): string => listOfNodes(nodes.map(({ description }) => description.Hostname));
const isLocal = ({ spec, networks = [] }: Service): boolean =>
  hasLocalIngress(spec.Labels) && networks.some(({ ingress }) => ingress);

const JUDGES: Judge[] = [
  (service, nodes) => {
    const outdated = nodes.filter(({ description }) => !hasFeature(description, LOCAL_INGRESS));
    return (
      isLocal(service) &&
      outdated.length > 0 &&
      `with ${INGRESS_LABEL}=local, the service's ports are closed on ${named(outdated)}; upgrade the agent there`
    );
  },
  ({ networks = [] }, nodes) => {
    const unable = nodes.filter(({ description }) => !description.Networking?.Encryption);
    return (
      networks.some(({ ingress, encrypted }) => ingress && encrypted) &&
      unable.length > 0 &&
      `the ingress network is encrypted, so the service's ports are closed on ${named(unable)}; ` +
        'run `starling-agent check` there, and install what it names'
    );
  },
  (service, nodes) => {
    const onIpv6 = nodes.filter(({ address }) => isIPv6(address));
    return (
      !!service.networks?.some(({ ingress, encrypted }) => !encrypted && !(ingress && isLocal(service))) &&
      onIpv6.length > 0 &&
      onIpv6.length < nodes.length &&
      `an unencrypted network, ingress included, does not join the nodes that advertise IPv6 (${named(onIpv6)}) to ` +
        'those that advertise IPv4; give all nodes an --advertise-addr of one family, or encrypt the network'
    );
  },
];

/** Where the service's networks and ports will not work. */
export async function reachWarnings(context: NetworksContext, service: NetworkedService): Promise<string[]> {
  return service.networks?.length ? reachWarningsAmong(await presentNodes(context), service) : [];
}

export function reachWarningsAmong(all: Node[], service: Service): string[] {
  const nodes = all.filter(({ status, description }) => status.state !== 'down' && description.Networking?.Overlay);
  return JUDGES.flatMap((judge) => judge(service, nodes) || []);
}
