import pLimit from 'p-limit';
import { counted } from '../../core/util/units.ts';
import type { Cluster } from '../client/cluster.ts';
import { failureOn, type HostFlags, HostSteps } from './steps.ts';

const HOSTS_AT_ONCE = 8;

/** A host that fails is reported, and the others go on. */
export async function addHosts(cluster: Cluster, destinations: string[], flags: HostFlags): Promise<void> {
  const steps = await HostSteps.prepare(cluster, flags);
  // On a terminal, ssh may ask about a host's key, and two questions at once cannot be answered.
  const [checking, installing] = [pLimit(process.stdin.isTTY ? 1 : HOSTS_AT_ONCE), pLimit(HOSTS_AT_ONCE)];
  const failed: string[] = [];
  const add = async (destination: string): Promise<void> => {
    try {
      const host = await checking(() => steps.check(destination));
      await installing(async () => {
        await steps.copy(host);
        await steps.join(host);
      });
    } catch (error) {
      console.error(failureOn(destination, error));
      failed.push(destination);
    }
  };
  await Promise.all(destinations.map(add));
  if (failed.length === 0) return;
  const share = `${failed.length} of ${counted(destinations.length, 'host')}`;
  throw new Error(`${share} failed: ${failed.join(', ')}. Fix the cause, and run this again.`);
}
