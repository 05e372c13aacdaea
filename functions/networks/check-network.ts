import { z } from 'zod';
import { flag, struct, text, textMap } from '../../core/engine/scalars.ts';
import { isZero } from '../http/body.ts';
import { checkName } from '../http/checks.ts';
import { ApiError, invalid, unimplemented } from '../http/errors.ts';
import { checkLabels } from '../http/labels.ts';
import { faultOfRange } from './address-pool.ts';
import type { Addressing, NetworkSpec } from './records.ts';
import { addressingOf } from './registry.ts';
import { contains, spanOf } from './subnets.ts';

const IpamConfig = struct({ Subnet: text, IPRange: text, Gateway: text, AuxiliaryAddresses: textMap });

export const NetworkRequest = struct({
  Name: text,
  /** Names are always unique. */
  CheckDuplicate: flag,
  Driver: text,
  Scope: text,
  EnableIPv4: flag,
  EnableIPv6: flag,
  IPAM: struct({ Driver: text, Options: textMap, Config: z.array(IpamConfig) }),
  Internal: flag,
  Attachable: flag,
  Ingress: flag,
  Options: textMap,
  Labels: textMap,
});
type NetworkRequest = z.infer<typeof NetworkRequest>;

/** Every engine has these, or reads them as a mode of networking. */
const RESERVED_NAMES = ['host', 'bridge', 'none', 'default'];
const MTU_OPTION = 'com.docker.network.driver.mtu';
const VNI_OPTION = 'com.docker.network.driver.overlay.vxlanid_list';
const LEAST_MTU = 576;
const GREATEST_MTU = 65_535;
const MAX_AUXILIARY_ADDRESSES = 256;

/** Throws on what Swarm would refuse or Starling cannot do. */
export function specOf(request: NetworkRequest): NetworkSpec {
  const { Name: name = '', Labels: labels = {}, Options: options = {} } = request;
  const { Internal: internal = false, Attachable: attachable = false, Ingress: ingress = false } = request;
  checkName(name);
  if (RESERVED_NAMES.includes(name.toLowerCase())) {
    throw new ApiError(403, `${name} is a pre-defined network and cannot be created`);
  }
  checkLabels(labels);
  checkKind(request);
  if (ingress && (attachable || internal)) throw invalid('an ingress network can be neither attachable nor internal');
  return { name, labels, options, internal, attachable, ingress, ...readOptions(options) };
}

function checkKind({ Driver, Scope, EnableIPv4, EnableIPv6, IPAM = {} }: NetworkRequest): void {
  if (Driver && Driver !== 'overlay') {
    throw unimplemented(`the cluster's networks have the overlay driver, not '${Driver}'; pass --driver overlay`);
  }
  if (Scope && Scope !== 'swarm') throw invalid(`an overlay network has the scope swarm, not '${Scope}'`);
  if (EnableIPv6 || EnableIPv4 === false) throw unimplemented('overlay networks are IPv4 only; leave IPv6 off');
  if (IPAM.Driver && IPAM.Driver !== 'default') {
    throw unimplemented(`only the default IPAM driver is supported, not '${IPAM.Driver}'; leave it out`);
  }
}

function readOptions(options: Record<string, string>): Pick<NetworkSpec, 'encrypted' | 'mtu'> {
  const { encrypted = 'false', [MTU_OPTION]: given, ...rest } = options;
  const mtu = given === '0' ? undefined : given;
  const misspelt = Object.keys(rest).find((key) => /crypt|secure/i.test(key));
  if (misspelt !== undefined) throw invalid(`the option '${misspelt}' would encrypt nothing; use --opt encrypted`);
  if (!/^(|true|1|yes|on|false|0)$/i.test(encrypted))
    throw invalid(`the option encrypted is true or false, not '${encrypted}'`);
  if (mtu !== undefined && !(/^\d+$/.test(mtu) && Number(mtu) >= LEAST_MTU && Number(mtu) <= GREATEST_MTU)) {
    throw invalid(`${MTU_OPTION} must be a number from ${LEAST_MTU} to ${GREATEST_MTU}, not '${mtu}'`);
  }
  return { encrypted: !/^(false|0)$/i.test(encrypted), mtu: mtu === undefined ? undefined : Number(mtu) };
}

/** What Swarm accepts, and a network works without. */
export function warningsOf({ Options = {}, IPAM = {} }: NetworkRequest): string[] {
  const { encrypted: _, [MTU_OPTION]: _mtu, [VNI_OPTION]: vni, ...idle } = Options;
  const [, ...spare] = configsOf(IPAM);
  return [
    ...Object.keys(idle).map((key) => `the option '${key}' has no effect; the options are encrypted and ${MTU_OPTION}`),
    ...(vni === undefined ? [] : [`the cluster chooses the VXLAN ID, so ${VNI_OPTION} has no effect`]),
    ...Object.keys(IPAM.Options ?? {}).map((key) => `the IPAM option '${key}' has no effect`),
    ...(spare.length > 0 ? ['a network has one subnet, so only the first is used'] : []),
  ];
}

function configsOf(ipam: NetworkRequest['IPAM']): z.infer<typeof IpamConfig>[] {
  return (ipam?.Config ?? []).filter((entry) => !isZero(entry));
}

/** The addresses that the operator chose, if any. */
export function givenAddressing({ IPAM }: NetworkRequest): Addressing | undefined {
  const [config, ...more] = configsOf(IPAM);
  if (!config) return undefined;
  const { Subnet: subnet, IPRange: range, Gateway: gateway, AuxiliaryAddresses: auxiliary = {} } = config;
  if (!subnet) throw invalid('a gateway, an IP range or an auxiliary address needs a subnet');
  const fault = [subnet, range, ...more.map(({ Subnet }) => Subnet)].map((it) => it && faultOfRange(it)).find(Boolean);
  if (fault) throw invalid(fault);

  const reserved = Object.values(auxiliary);
  if (reserved.length > MAX_AUXILIARY_ADDRESSES) {
    throw invalid(`a network may have ${MAX_AUXILIARY_ADDRESSES} auxiliary addresses; keep more free with an IP range`);
  }
  const isInside = (part: string): boolean => contains(spanOf(subnet), spanOf(part));
  if (range && !isInside(range)) throw invalid(`the IP range ${range} is not within the subnet ${subnet}`);
  const stray = [...(gateway ? [gateway] : []), ...reserved].find(
    (it) => !z.ipv4().safeParse(it).success || !isInside(it),
  );
  if (stray !== undefined) throw invalid(`'${stray}' is not an address within the subnet ${subnet}`);
  return {
    subnet,
    gateway: gateway || addressingOf(subnet).gateway,
    range: range || undefined,
    auxiliary: reserved.length > 0 ? auxiliary : undefined,
  };
}
