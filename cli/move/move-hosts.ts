import pLimit from 'p-limit';
import { type Cluster, call } from '../client/cluster.ts';
import { shapeNode } from '../hosts/nodes.ts';
import { readSettings } from '../hosts/settings.ts';
import { type CheckedHost, failureOn, type HostFlags, HostSteps, tell } from '../hosts/steps.ts';
import { openSwarm, type Swarm } from '../swarm/client.ts';
import { readSnapshot, type Snapshot } from '../swarm/snapshot.ts';
import { confirm } from '../terminal/confirm.ts';
import { forecast } from './forecast.ts';
import { SwarmHost } from './host-side.ts';
import { clearRemains, leaveSwarm } from './leave.ts';
import { type Departure, orderOfLeaving } from './order.ts';
import { checkImported } from './readiness.ts';
import { patiently } from './swarm-side.ts';

const HOSTS_AT_ONCE = 8;

export interface MoveFlags extends HostFlags {
  fromSwarm: string;
  yes?: boolean;
  dryRun?: boolean;
}

interface Mover {
  checked: CheckedHost;
  host: SwarmHost;
  /** Absent once it has left the Swarm. */
  nodeId?: string;
}

/** It keeps no record of its own progress. A second run reads where each host has got to, and goes on from there. */
export async function moveHosts(cluster: Cluster, destinations: string[], flags: MoveFlags): Promise<void> {
  const swarm = openSwarm(flags.fromSwarm);
  try {
    await new Move(cluster, swarm, await HostSteps.prepare(cluster, flags), flags).run(destinations);
  } finally {
    swarm.close();
  }
}

class Move {
  constructor(
    private readonly cluster: Cluster,
    private readonly swarm: Swarm,
    private readonly steps: HostSteps,
    private readonly flags: MoveFlags,
  ) {}

  async run(destinations: string[]): Promise<void> {
    const movers: Mover[] = [];
    for (const destination of destinations) movers.push(await on(destination, () => this.#inspect(destination)));
    const [members, out] = [movers.filter(({ nodeId }) => nodeId), movers.filter(({ nodeId }) => !nodeId)];
    // After the last manager has left, there is no Swarm to ask.
    const snapshot = members.length > 0 ? await readSnapshot(this.swarm) : undefined;
    const departures = snapshot ? await this.#plan(snapshot, members) : [];
    for (const { checked } of out)
      tell(checked.remote, checked.node ? 'has moved' : 'is in no swarm, so it only joins');
    if (snapshot) console.log(forecast(snapshot, departures));
    if (this.flags.dryRun) return;
    if (snapshot && !this.flags.yes) await confirm('Move them?', 'To move these hosts, add --yes.');

    // A host that an earlier run left between the clusters serves no one, so it does not wait for the others.
    for (const mover of out) await this.#on(mover, () => this.steps.copy(mover.checked).then(() => this.#join(mover)));
    await pLimit(HOSTS_AT_ONCE).map(members, (mover) => this.#on(mover, () => this.#prepare(mover)));
    const inOrder = departures.flatMap(({ node }) => members.find(({ nodeId }) => nodeId === node.ID) ?? []);
    for (const [at, mover] of inOrder.entries()) await this.#on(mover, () => this.#move(mover, inOrder.slice(at)));
    console.log('Tasks stay on the host where they first started. "starling rebalance" spreads them out.');
  }

  async #inspect(destination: string): Promise<Mover> {
    const checked = await this.steps.check(destination, { allowSwarm: true });
    const host = new SwarmHost(checked.remote, (await readSettings(this.flags)).dockerHost);
    return { checked, host, nodeId: (await host.membership()).nodeId };
  }

  async #plan(snapshot: Snapshot, members: Mover[]): Promise<Departure[]> {
    const ids = members.map(({ nodeId, host }, at) => {
      const { destination } = host.remote;
      const node = snapshot.nodes.find(({ ID }) => ID === nodeId);
      if (!node)
        throw new Error(`${destination} is in another swarm than ${this.swarm.address}. Name its own manager.`);
      if (members.findIndex((each) => each.nodeId === nodeId) !== at) {
        throw new Error(`${destination} is a second name for one of the hosts. Name each once.`);
      }
      if (node.Status.State === 'down') {
        throw new Error(`The Swarm cannot reach ${destination}, so it cannot stop its tasks. Mend that first.`);
      }
      return node.ID;
    });
    const departures = orderOfLeaving(snapshot, ids);
    await checkImported((route, reply) => call(this.cluster, route, reply), snapshot, departures);
    return departures;
  }

  async #prepare({ checked }: Mover): Promise<void> {
    await this.steps.copy(checked);
    await this.steps.rehearse(checked);
  }

  /** Tasks have moved since the plan was shown, and a manager may have failed, so the rest is planned again. */
  async #move(mover: Mover, remaining: Mover[]): Promise<void> {
    const { swarm, flags } = this;
    const snapshot = await patiently(() => readSnapshot(swarm));
    await this.#plan(snapshot, remaining);
    const [departure] = orderOfLeaving(snapshot, [mover.nodeId ?? '']);
    if (departure) await leaveSwarm({ ...departure, swarm, snapshot, host: mover.host, timeoutMs: flags.timeout });
    await this.#join(mover);
  }

  async #join({ checked, host }: Mover): Promise<void> {
    if (!checked.node) await clearRemains(host, this.flags.timeout);
    const wasManager = await host.wasManager();
    const { ID } = await this.steps.join(checked);
    if (!wasManager) return;
    await shapeNode(this.cluster, ID, { role: this.flags.role ?? 'manager' });
    await host.forgetManager();
  }

  #on({ host }: Mover, work: () => Promise<void>): Promise<void> {
    return on(host.remote.destination, work, '\nFix the cause, and run this again to go on.');
  }
}

function on<T>(destination: string, work: () => Promise<T>, advice = ''): Promise<T> {
  return work().catch((error) => {
    throw new Error(failureOn(destination, error) + advice);
  });
}
