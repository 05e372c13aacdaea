import type { LRUCache } from 'lru-cache';
import type { LimitFunction } from 'p-limit';
import type { NodeRole } from '../../core/engine/node.ts';
import type { ClusterContext } from '../cluster/context.ts';
import type { Fleet } from './fleet.ts';
import type { Node } from './records.ts';
import type { Skipping } from './skipping.ts';

/** A node as it was when it last called this process. */
export interface Sighting extends Pick<Node, 'version' | 'status'> {
  role: NodeRole;
}

export interface NodesContext extends ClusterContext {
  fleet: Fleet;
  sightings: LRUCache<string, Sighting>;
  skipping: Skipping;
  /** Every change to a node writes the roster, so within one process they had better queue than collide. */
  rosterTurn: LimitFunction;
}

export const currentNodes = ({ fleet }: NodesContext): Promise<ReadonlyMap<string, Node>> => fleet.nodes();
