import type { CheckedPair } from '../../core/protocol/network-check.ts';
import {
  IPV6_OVERHEAD,
  VXLAN_OVERHEAD,
  VXLAN_PORT,
  WIREGUARD_OVERHEAD,
  WIREGUARD_PORT,
} from '../../core/protocol/overlay-wire.ts';
import { isPrivate } from '../networks/private-address.ts';
import type { Network } from '../networks/records.ts';

type Fault = NonNullable<CheckedPair['Fault']>;
export type CheckedNetwork = Pick<Network, 'id' | 'name' | 'encrypted' | 'ingress'>;

/** One node of a pair. */
export interface End {
  name: string;
  /** The one that it advertises. */
  address: string;
  /** The other's packets arrive here. */
  hears: boolean;
}
type Ends = [End, End];

const isIpv6 = ({ address }: End): boolean => address.includes(':');

const recreate = ({ ingress }: CheckedNetwork, option: string): string =>
  `create the network again with \`${ingress ? '--ingress ' : ''}--opt ${option}\``;

export function noPath(network: CheckedNetwork, ends: Ends): Fault {
  return {
    Cause: `${ends[0].name} and ${ends[1].name} cannot reach each other on the network ${network.name}.`,
    Fix: network.encrypted ? encryptedFix(ends) : plainFix(network, ends),
  };
}

function plainFix(network: CheckedNetwork, [a, b]: Ends): string {
  const encrypt = network.ingress ? 'run `starling network encrypt-ingress`' : recreate(network, 'encrypted');
  if (isIpv6(a) !== isIpv6(b)) {
    return `A plain network cannot join IPv4 to IPv6. Give both an --advertise-addr of one version, or ${encrypt}.`;
  }
  if (a.address === b.address) return `Both advertise ${a.address}, and a plain network cannot cross NAT: ${encrypt}.`;
  const ways: Ends[] = [
    [a, b],
    [b, a],
  ];
  const closed = a.hears === b.hears ? ways : ways.filter(([to]) => !to.hears);
  const ports = `UDP ${VXLAN_PORT} ${closed.map(([to, from]) => `on ${to.name} from ${from.name} (${from.address})`).join(', and ')}`;
  const hidden = onlyPrivate([a, b]);
  return hidden
    ? `${hidden.name} (${hidden.address}) seems to be behind NAT, which a plain network cannot cross: ${encrypt}. If it is not, open ${ports}.`
    : `Open ${ports}. If NAT lies between them, which a plain network cannot cross, ${encrypt}.`;
}

/** One open port is enough, since replies go back the way that a packet came. */
function encryptedFix([a, b]: Ends): string {
  const hidden = onlyPrivate([a, b]);
  const way = (to: End, from: End): string =>
    `on ${to.name} from ${from === hidden ? `the public address of ${from.name}` : `${from.name} (${from.address})`}`;
  const ways = [...(hidden === a ? [] : [way(a, b)]), ...(hidden === b ? [] : [way(b, a)])];
  return `Open UDP ${WIREGUARD_PORT} ${ways.join(', or ')}. Or open it on a third node that both can reach, and give that node the label \`starling.relay=true\`.`;
}

/** The one with a private address, if the other's is public. */
function onlyPrivate(ends: Ends): End | undefined {
  const hidden = ends.filter(({ address }) => isPrivate(address));
  return hidden.length === 1 ? hidden[0] : undefined;
}

export function narrowPath(network: CheckedNetwork, [a, b]: Ends, mtu: number, wantedMtu: number): Fault {
  const linkMtu = mtu + VXLAN_OVERHEAD + (network.encrypted ? WIREGUARD_OVERHEAD : isIpv6(a) ? IPV6_OVERHEAD : 0);
  return {
    Cause: `Packets over ${mtu} bytes are lost between ${a.name} and ${b.name} on the network ${network.name}, whose MTU is ${wantedMtu}, so large transfers hang.`,
    Fix: `Mend the link's MTU, or ${recreate(network, `com.docker.network.driver.mtu=${linkMtu}`)}.`,
  };
}
