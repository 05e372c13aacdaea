import { sleep, systemClock } from '../../core/util/clock.ts';
import { tell } from '../hosts/steps.ts';
import type { Swarm } from '../swarm/client.ts';
import type { Snapshot } from '../swarm/snapshot.ts';
import { printable } from '../terminal/printable.ts';
import { graceSecondsOn } from './forecast.ts';
import type { SwarmHost } from './host-side.ts';
import type { Departure } from './order.ts';
import { changeNode, patiently, readNode, tie } from './swarm-side.ts';
import { tiesFor } from './ties.ts';

const POLL_MS = 250;

interface Leaving extends Departure {
  swarm: Swarm;
  snapshot: Snapshot;
  host: SwarmHost;
  timeoutMs: number;
}

/** Takes a host out of the Swarm. Each step is safe to repeat. The Swarm goes on listing the node, as down. */
export async function leaveSwarm({ swarm, snapshot, host, node, as, timeoutMs }: Leaving): Promise<void> {
  for (const each of tiesFor(snapshot, node.ID)) {
    await tie(swarm, each);
    tell(host.remote, `tied ${printable(each.service.Spec.Name)} to its data in Swarm`);
  }
  if (node.Spec.Role === 'manager') {
    await host.rememberManager();
    // First, since it can take a while, and the host's tasks run on meanwhile.
    if (as === 'manager') await changeNode(swarm, node.ID, { Role: 'worker' });
  }
  if (as === 'manager') {
    await until(timeoutMs, 'Swarm has not finished demoting it', async () => {
      const { ManagerStatus } = await patiently(() => readNode(swarm, node.ID));
      return ManagerStatus || (await host.membership()).isManager ? 'it is still a manager' : '';
    });
    tell(host.remote, 'demoted in Swarm');
  }

  await changeNode(swarm, node.ID, { Availability: 'drain' });
  tell(host.remote, 'draining in Swarm');
  // Leaving would kill what still runs, with no grace.
  await until(timeoutMs + 1000 * graceSecondsOn(snapshot, node), 'Tasks still run there', () => host.running(node.ID));
  await host.leave(as === 'last manager');
  tell(host.remote, 'left the Swarm');
}

export async function clearRemains(host: SwarmHost, timeoutMs: number): Promise<void> {
  await until(timeoutMs, "Restart Docker there, since it keeps the Swarm's networks", () => host.overlays());
  await host.removeGateway();
}

/** Waits until there is no obstacle to name. */
async function until(timeoutMs: number, complaint: string, obstacle: () => Promise<string>): Promise<void> {
  const deadline = systemClock.now() + timeoutMs;
  for (let found = await obstacle(); found !== ''; found = await obstacle()) {
    if (systemClock.now() > deadline) throw new Error(`${complaint}: ${found}.`);
    await sleep(systemClock, POLL_MS);
  }
}
