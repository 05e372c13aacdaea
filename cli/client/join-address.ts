import { formatAddress } from '../../infra/local/addresses.ts';
import { hostOf, isLoopback } from '../../platform/hosts.ts';
import type { Cluster } from './cluster.ts';
import { listenerOf } from './listener.ts';

/** The URL by which a new host reaches the cluster. */
export async function joinAddressOf(cluster: Cluster): Promise<{ server: string; warning?: string }> {
  if (cluster.kind === 'remote') {
    const { server } = cluster;
    if (!isLoopback(hostOf(new URL(server)))) return { server };
    return {
      server,
      warning: `${server} works on this machine only. Give --server an address that the new host reaches.`,
    };
  }
  const { host, port, publicHost } = await listenerOf(cluster);
  const at = (name: string): string => `https://${formatAddress({ host: name, port })}`;
  if (publicHost !== undefined) return { server: at(publicHost) };
  if (isLoopback(host)) {
    const fix = `To let other hosts join, restart it with --listen 0.0.0.0:${port}.`;
    return {
      server: at(host),
      warning: `The server listens on loopback only, so this works on its machine alone. ${fix}`,
    };
  }
  const fix = 'Restart it with --advertise and the name by which other hosts reach it.';
  return { server: at('localhost'), warning: `The server found no outward address on its machine. ${fix}` };
}
