import { isIPv6 } from 'node:net';
import { type Logger, messageOf } from '../../../core/util/log.ts';
import { PROXY_ADDRESS, type ProxyPorts } from '../ipv6/contract.ts';
import { Ipv6Proxy } from '../ipv6/proxy.ts';
import { run } from './commands.ts';
import { addressesOf, type Link } from './devices.ts';
import { keyOf } from './listeners.ts';
import type { NetworkPlan } from './plan.ts';
import { ruleset } from './ruleset.ts';

/** Has the proxy carry the published ports, on a host that can be called over IPv6. Whatever fails here costs IPv4 nothing. */
export class Ipv6Ports {
  readonly proxy: Ipv6Proxy;
  readonly #log: Logger;
  #isChecked = false;
  #problem: string | undefined;

  constructor({ dataDir, log }: { dataDir: string; log: Logger }) {
    this.proxy = new Ipv6Proxy(dataDir);
    this.#log = log;
  }

  /** Gives the networks, with a `proxyPort` for each port that the proxy carries. */
  async apply(networks: NetworkPlan[], links: Link[]): Promise<NetworkPlan[]> {
    try {
      const proxied = await this.#carry(networks, links);
      this.#problem = undefined;
      return proxied;
    } catch (error) {
      const reason = messageOf(error);
      if (reason !== this.#problem) this.#log.warn({ reason }, 'published ports do not answer on IPv6');
      this.#problem = reason;
      return networks;
    }
  }

  async #carry(networks: NetworkPlan[], links: Link[]): Promise<NetworkPlan[]> {
    const ingress = networks.find(({ ports }) => ports.length > 0);
    const ports = ingress ? portsToProxy(ingress, links) : [];
    if (ingress === undefined || ports.length === 0) {
      await this.proxy.dismiss();
      await removeProxyAddress(links);
      return networks;
    }
    // A deprecated address is the last that the host would choose for its own traffic.
    if (!has(links, PROXY_ADDRESS)) await changeAddress('add', 'nodad', 'preferred_lft', '0');
    const listening = await this.proxy.order({ via: ingress.gateway, ports });
    const proxied = withProxyPorts(ingress, listening);
    // A kernel that cannot translate IPv6 would refuse all of the rules together.
    if (!this.#isChecked) await run('nft', ['--check', '--file', '-'], ruleset([proxied], undefined, 0));
    this.#isChecked = true;
    const failed = ports.filter((key) => !(key in listening));
    if (failed.length > 0) this.#log.warn({ ports: failed }, 'the IPv6 proxy has no socket for some published ports');
    return networks.map((network) => (network === ingress ? proxied : network));
  }
}

/** Nearly every host has ::1 and link-local addresses, which are not worth a process. */
export function portsToProxy({ ports, gateway }: NetworkPlan, links: Link[]): string[] {
  const isCallable = links
    .flatMap(({ addr_info }) => addr_info)
    .some(({ local = '', scope }) => isIPv6(local) && scope === 'global' && local !== PROXY_ADDRESS);
  if (!isCallable || !has(links, '::1')) return [];
  // The proxy calls the port at the gateway, where it must find the service and no program of the host's.
  return ports.filter(({ except, exceptIpv6 }) => !exceptIpv6.includes('::') && !except.includes(gateway)).map(keyOf);
}

function withProxyPorts(network: NetworkPlan, listening: ProxyPorts): NetworkPlan {
  return { ...network, ports: network.ports.map((port) => ({ ...port, proxyPort: listening[keyOf(port)] })) };
}

export async function removeProxyAddress(links: Link[]): Promise<void> {
  if (has(links, PROXY_ADDRESS)) await changeAddress('delete');
}

function has(links: Link[], address: string): boolean {
  return links.some((link) => link.ifname === 'lo' && addressesOf(link).includes(address));
}

function changeAddress(verb: 'add' | 'delete', ...flags: string[]): Promise<string> {
  return run('ip', ['address', verb, `${PROXY_ADDRESS}/128`, 'dev', 'lo', ...flags]);
}
