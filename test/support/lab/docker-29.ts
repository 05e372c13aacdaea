import type { Engine, EngineOptions } from './engine.ts';

/**
 * No Debian release has Docker 29. This is 28 with the image store that 29 starts with and the oldest API that 29.0
 * takes, and with no firewall of its own: `loadNftablesRules` stands in for that.
 */
export const LIKE_29: EngineOptions = {
  version: '28',
  imageStore: 'containerd',
  config: { iptables: false, ip6tables: false },
  env: { DOCKER_MIN_API_VERSION: '1.44' },
};

interface Network {
  Id: string;
  Internal: boolean;
  Options: Record<string, string>;
  IPAM: { Config: { Subnet: string }[] };
  Containers: Record<string, { IPv4Address: string }>;
}

const HOOKS = {
  raw: 'filter hook prerouting priority raw',
  forward: 'filter hook forward priority filter',
  source: 'nat hook postrouting priority srcnat',
};

/** What `firewall-backend: nftables` does for a bridge with no published port, by the source of 29.7. */
function rulesFor({ Id, Internal, Options, IPAM, Containers }: Network, heedsGatewayMode: boolean): string[] {
  const bridge = `"${Options['com.docker.network.bridge.name'] ?? `br-${Id.slice(0, 12)}`}"`;
  const [into, outOf] = [`oifname ${bridge} iifname != ${bridge}`, `iifname ${bridge} oifname != ${bridge}`];
  const closed = (way: string): string => `forward ${way} ct state != { established, related } drop`;
  if (Internal) return [closed(into), closed(outOf)];
  const masquerade = `source ip saddr ${IPAM.Config[0]?.Subnet} oifname != ${bridge} masquerade`;
  if (heedsGatewayMode && Options['com.docker.network.bridge.gateway_mode_ipv4'] === 'nat-unprotected')
    return [masquerade];
  const addresses = Object.values(Containers).map(({ IPv4Address }) => IPv4Address.split('/')[0]);
  return [masquerade, closed(into), ...addresses.map((address) => `raw ip daddr ${address} iifname != ${bridge} drop`)];
}

/** For the networks and containers that the engine has now. */
export async function loadNftablesRules({ docker, host }: Engine, { heedsGatewayMode = true } = {}): Promise<void> {
  const ids = await docker.lines('network', 'ls', '--quiet', '--filter=driver=bridge');
  const networks: Network[] = JSON.parse(await docker.run('network', 'inspect', ...ids));
  const table = 'ip docker-bridges';
  const script = [
    `add table ${table}`,
    `flush table ${table}`,
    ...Object.entries(HOOKS).map(([chain, type]) => `add chain ${table} ${chain} { type ${type}; }`),
    ...networks.flatMap((network) => rulesFor(network, heedsGatewayMode)).map((rule) => `add rule ${table} ${rule}`),
  ];
  await host.run(['nft', script.join('\n')]);
}
