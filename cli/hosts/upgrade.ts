import type { Cluster } from '../client/cluster.ts';
import { failureOn, type HostFlags, HostSteps, tell } from './steps.ts';

/** One at a time, and no further than the first failure, so that a bad agent reaches one node at most. */
export async function upgradeHosts(cluster: Cluster, destinations: string[], flags: HostFlags): Promise<void> {
  const steps = await HostSteps.prepare(cluster, flags);
  for (const [index, destination] of destinations.entries()) {
    try {
      const host = await steps.check(destination);
      if (!host.node || !host.facts.isInstalled) {
        throw new Error('It has no installed agent that has joined. Add it with `starling host add`.');
      }
      await steps.copy(host);
      tell(host.remote, (await steps.reinstall(host.remote, host.node.ID)) ? 'upgraded' : 'up to date');
    } catch (error) {
      const rest = destinations.slice(index + 1);
      throw new Error(failureOn(destination, error) + (rest.length > 0 ? `\nNot tried: ${rest.join(', ')}.` : ''));
    }
  }
}
