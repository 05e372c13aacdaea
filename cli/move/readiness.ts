import { isTerminal } from '../../core/engine/task-state.ts';
import { IMPORTS, type Item, Verdict } from '../../core/protocol/imports.ts';
import type { Route } from '../client/cluster.ts';
import { candidatesOf } from '../import/items.ts';
import { localDataOf } from '../swarm/local-data.ts';
import { hostnameOf, type Snapshot } from '../swarm/snapshot.ts';
import { printable } from '../terminal/printable.ts';
import type { Departure } from './order.ts';

/** Only the name is in question, and a refused service may have more pins than a call takes. */
const itemsOf = (swarm: Snapshot): Item[] =>
  candidatesOf(swarm, { stacks: [], keepSubnets: false }).map(({ item }) =>
    item.Kind === 'service' ? { ...item, Pins: undefined, Finished: [] } : item,
  );

/** The leaving hosts and the services that run or keep data on them. If the Swarm is to end, all its services. */
export function mustBeImported(swarm: Snapshot, departures: Departure[]): Item[] {
  const isLeaving = (id?: string): boolean => departures.some(({ node }) => node.ID === id);
  const touched = new Set([
    ...swarm.tasks.filter((task) => isLeaving(task.NodeID) && !isTerminal(task.Status.State)).map((t) => t.ServiceID),
    ...localDataOf(swarm).flatMap(({ service, holders }) =>
      holders.some((h) => isLeaving(h.nodeId)) ? service.ID : [],
    ),
  ]);
  const ends = departures.some(({ as }) => as === 'last manager');
  return itemsOf(swarm).filter(({ Kind, From }) =>
    Kind === 'host' ? isLeaving(From) : Kind === 'service' && (ends || touched.has(From)),
  );
}

/** Why the move must not start, given what the cluster says of an item. */
export function objectionsTo(swarm: Snapshot, { Kind, Name, From }: Item, { State, Pins }: Verdict): string[] {
  if (State !== 'imported') {
    const otherwise = Kind === 'service' ? ', or remove it from the Swarm' : '';
    return [`The ${Kind} ${Name} has not been imported. Run "starling import"${otherwise}.`];
  }
  // A service whose pins were removed may still be held.
  if (!Pins || (Pins.Homes.length === 0 && !Pins.OthersWait && Pins.Held)) return [];
  const [data] = localDataOf({ ...swarm, services: swarm.services.filter(({ ID }) => ID === From) });
  return (data?.holders ?? []).flatMap(({ slot, hostname, isRunning }) => {
    if (!isRunning || Pins.Homes.some((home) => home.Slot === slot && home.Hostname === hostname)) return [];
    const pin = `starling pin add ${Name} ${hostname}${slot === undefined ? '' : ` --slot ${slot}`}`;
    return `Swarm runs ${Name} on ${hostname}, where it is not pinned. If its data is there, run "${pin}". If not, stop it in Swarm.`;
  });
}

/** `ask` calls the Starling cluster. */
export async function checkImported(
  ask: (route: Route, reply: typeof Verdict) => Promise<Verdict>,
  swarm: Snapshot,
  departures: Departure[],
): Promise<void> {
  const needed = new Set(mustBeImported(swarm, departures).map(({ From }) => From));
  const holding = new Set(localDataOf(swarm).map(({ service }) => service.ID));
  const leaving = departures.map(({ node }) => hostnameOf(node));
  const objections: string[] = [];
  for (const item of itemsOf(swarm).filter(({ From }) => needed.has(From) || holding.has(From))) {
    const verdict = await ask({ method: 'POST', path: `${IMPORTS}/check`, body: item }, Verdict);
    // Swarm may since have moved it to a host that stays, and it would then run in both clusters.
    const wouldStart =
      verdict.State === 'imported' && verdict.Pins?.Homes.some((home) => leaving.includes(home.Hostname));
    if (needed.has(item.From) || wouldStart) objections.push(...objectionsTo(swarm, item, verdict));
  }
  if (objections.length > 0) throw new Error(objections.map(printable).join('\n'));
}
