import type { Engine } from '../../engine/engine.ts';
import { isInstalled, run, runBatch } from './commands.ts';
import { readLinks, strayTunnels } from './devices.ts';
import { setDockerRules } from './docker-chains.ts';
import { EngineNetworks } from './engine-networks.ts';
import { removeProxyAddress } from './ipv6-ports.ts';
import { NO_IPV6_RULESET, NO_RULESET } from './ruleset.ts';
import { removeWireGuard } from './wireguard.ts';

/**
 * Removes every network, device and rule that Starling made on this host, and needs no record of them. Gives the
 * engine's IDs of the networks that had to stay, cut off from other hosts, because containers are still on them.
 */
export async function removeNetworking(engine: Engine, { isRelay = false } = {}): Promise<string[]> {
  // Without these, nothing was made.
  if (!isInstalled('ip') || !isInstalled('nft')) return [];
  const engineNetworks = new EngineNetworks(engine);
  const links = await readLinks();
  await runBatch(
    'ip',
    strayTunnels(links, []).map((device) => `link delete ${device}`),
  );
  if (!isRelay) await removeWireGuard(links);
  const busy = [];
  for (const network of await engineNetworks.list()) {
    if (!(await engineNetworks.remove(network))) busy.push(network.engineId);
  }
  await setDockerRules(false);
  await run('nft', ['--file', '-'], NO_RULESET);
  await removeIpv6Rules();
  await removeProxyAddress(links);
  return busy;
}

/** A kernel with no IPv6 refuses, and has none to remove. */
export async function removeIpv6Rules(): Promise<void> {
  await run('nft', ['--file', '-'], NO_IPV6_RULESET).catch(() => {});
}
