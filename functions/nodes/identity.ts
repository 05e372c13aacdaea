import { NODE_REMOVED } from '../../core/protocol/agent.ts';
import { ApiError } from '../http/errors.ts';
import type { NodesContext, Sighting } from './context.ts';
import { nodes, removedNodes } from './records.ts';

export const unknownNode = (): ApiError => new ApiError(401, 'this is not the identity of a node in this cluster');
export const removedNode = (id: string): ApiError =>
  new ApiError(401, `node ${id} was removed from the cluster`, NODE_REMOVED);

/** Reads a node that is calling, and remembers it for its heartbeats. */
export async function readSighting({ store, sightings }: NodesContext, id: string): Promise<Sighting | undefined> {
  const node = (await store.get(nodes.at(id)))?.value;
  const sighting = node && { version: node.version, status: node.status, role: node.spec.Role };
  if (sighting) sightings.set(id, sighting);
  else sightings.delete(id);
  return sighting;
}

export async function wasRemoved({ store }: NodesContext, id: string): Promise<boolean> {
  return (await store.get(removedNodes.at(id))) !== undefined;
}
