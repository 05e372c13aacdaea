import { isIPv4 } from 'node:net';
import type { NodeNetworking } from '../../../core/engine/node.ts';
import { isDefined } from '../../../core/util/collections.ts';
import type { Scope } from '../../runtime/scope.ts';
import type { StateStore } from '../../runtime/state-store.ts';
import type { NodeNetworks, PeerPath } from '../data-plane.ts';
import { isMeshAddress } from '../mesh/addresses.ts';
import { WIREGUARD_PREFIX } from '../names.ts';
import { addressesOf, type Link, readLinks } from './devices.ts';
import type { MeshHost } from './mesh-host.ts';
import type { NetworkPlan } from './plan.ts';
import { type KeyPair, loadKeyPair, removeWireGuard } from './wireguard.ts';

interface EncryptionPorts extends Omit<Scope, 'signal'> {
  store: StateStore;
  address(): Promise<string>;
}

const isWireGuard = ({ ifname }: Link): boolean => ifname.startsWith(WIREGUARD_PREFIX);

/** A node's part in encrypted networks. The code that carries them is loaded only once it has one, or must relay. */
export class Encryption {
  onUnknownNode = (): void => {};
  onDescriptionChange = (): void => {};
  readonly #ports: EncryptionPorts;
  #identity: { keys: KeyPair; otherAddress: string | undefined } | undefined;
  #host: MeshHost | undefined;
  /** The host's device and rules are still those of the first release. */
  #isOutdated = false;

  constructor(ports: EncryptionPorts) {
    this.#ports = ports;
  }

  /** For a host that has what it takes. */
  async enable(): Promise<void> {
    const [keys, links] = await Promise.all([loadKeyPair(this.#ports.store), readLinks()]);
    this.#isOutdated = links.some((link) => isWireGuard(link) && !addressesOf(link).some(isMeshAddress));
    this.#identity = { keys, otherAddress: otherAddressOf(links, await this.#ports.address()) };
  }

  /** Peers send to the node's tunnel address as soon as they hear of `Mesh`, so that waits until the host has one. */
  describe(): Pick<NodeNetworking, 'PublicKey' | 'Mesh'> {
    if (this.#identity === undefined) return {};
    const { keys, otherAddress } = this.#identity;
    return { PublicKey: keys.publicKey, ...(!this.#isOutdated && { Mesh: { OtherAddress: otherAddress } }) };
  }

  /** Call it once the host's rules, too, are as planned. */
  confirm(): void {
    if (!this.#isOutdated) return;
    this.#isOutdated = false;
    this.onDescriptionChange();
  }

  get isEnabled(): boolean {
    return this.#identity !== undefined;
  }

  get isRunning(): boolean {
    return this.#host !== undefined;
  }

  isRelay({ mesh }: NodeNetworks): boolean {
    return this.isEnabled && mesh?.clients !== undefined;
  }

  /** `networks` are the encrypted ones. */
  async apply(networks: NetworkPlan[], state: NodeNetworks, links: Link[]): Promise<void> {
    if (this.#identity === undefined || (networks.length === 0 && !this.isRelay(state))) {
      await this.close();
      if (links.some(isWireGuard)) await removeWireGuard(links);
      return;
    }
    const { keys, otherAddress } = this.#identity;
    const { mesh, presharedKey } = state;
    if (presharedKey === undefined) throw new Error("the cluster's keys have not arrived yet");
    const { MeshHost } = await import('./mesh-host.ts');
    this.#host ??= new MeshHost(this.#ports, keys, () => this.onUnknownNode());
    const addresses = [await this.#ports.address(), otherAddress].filter(isDefined);
    await this.#host.apply({ networks, mesh, presharedKey, addresses }, links);
  }

  async paths(): Promise<Map<string, PeerPath>> {
    return this.#host?.paths() ?? new Map();
  }

  /** The device and its paths stay as they are. */
  async close(): Promise<void> {
    const host = this.#host;
    this.#host = undefined;
    await host?.close();
  }
}

/** A lasting address of the other IP version, on the link that has the advertised one. Behind NAT, any link will do. */
function otherAddressOf(links: Link[], advertised: string): string | undefined {
  const own = links.filter(({ ifname }) => !/^(sl-|docker|br-)/.test(ifname));
  const holder = own.find((link) => addressesOf(link).includes(advertised));
  return (holder ? [holder] : own)
    .flatMap(({ addr_info }) => addr_info)
    .find(
      ({ local = '', scope, temporary }) => scope === 'global' && !temporary && isIPv4(local) !== isIPv4(advertised),
    )?.local;
}
