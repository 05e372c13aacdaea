import type { Finished, Home, Pins } from '../../core/protocol/imports.ts';
import type { Node } from '../nodes/records.ts';
import { AWAITS_HOST } from '../scheduler/place.ts';
import { groupOfSlot } from '../tasks/ids.ts';
import type { Slot } from '../tasks/records.ts';
import { isGlobal, modeOf } from './mode.ts';
import type { GroupSpec, Service } from './records.ts';
import { meaningOf } from './spec/inheritance.ts';

// An imported service's tasks start only where their data is. That is kept beside the spec, so a deploy cannot lose it.

/** The error of a held service's tasks. */
export const HELD = 'held, since Swarm may still write to its shared volume';

const isNode = (node: Node, id: string): boolean => node.id === id || node.swarmId === id;

/** Whether a global service may have a task on the node. */
export function allowsNode(pins: Pins | undefined, node: Node): boolean {
  if (!pins) return true;
  return !pins.Held && !node.description.InSwarm && pins.Homes.some((home) => isNode(node, home.Node));
}

/** The one node that a numbered slot may start on, or why it must wait. It gives neither if the slot is free. */
export function homeOf(
  pins: Pins | undefined,
  slot: Slot,
  nodes: ReadonlyMap<string, Node>,
): { node?: Node; wait?: string } {
  if (pins?.Held) return { wait: HELD };
  if (!pins || typeof slot === 'string') return {};
  const home = pins.Homes.find(({ Slot }) => Slot === slot);
  if (!home) return pins.OthersWait ? { wait: `${AWAITS_HOST}, which is not known` } : {};
  const node = nodeOf(home, nodes);
  if (!node) return { wait: `${AWAITS_HOST}, ${home.Hostname}, to join` };
  // Swarm may still run the task there, on the same files.
  return node.description.InSwarm ? { wait: `${AWAITS_HOST}, ${home.Hostname}, to leave its swarm` } : { node };
}

export const nodeOf = (home: Home, nodes: ReadonlyMap<string, Node>): Node | undefined =>
  [...nodes.values()].find((node) => isNode(node, home.Node));

/** Swarm's numbers may have gaps, and a volume's name may hold its slot. */
export function importedSlots({ pins, imported }: Service): number[] {
  const slots = [...(pins?.Homes ?? []), ...(imported?.finished?.tasks ?? [])].map(({ Slot }) => Slot);
  return slots.filter((slot): slot is number => typeof slot === 'number' && slot > 0);
}

/** What one group needs to know of all this. */
export function importedPartOf(service: Service, group: number): Pick<GroupSpec, 'pins' | 'finished'> {
  const { pins } = service;
  const isHere = ({ Slot }: Home | Finished): boolean => typeof Slot !== 'number' || groupOfSlot(Slot) === group;
  return {
    pins: pins && { ...pins, Homes: pins.Homes.filter(isHere) },
    finished: stillFinished(service)?.filter(isHere),
  };
}

/** Numbered slots get their ended tasks at once. A node gets its own when it joins, unless there has been an update. */
function stillFinished(service: Service): Finished[] | undefined {
  const finished = service.imported?.finished;
  if (!finished) return undefined;
  const holds = isGlobal(modeOf(service.spec)) ? finished.meaning === meaningOf(service) : service.run === 0;
  return holds ? finished.tasks : undefined;
}
