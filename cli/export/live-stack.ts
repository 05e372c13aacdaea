import { z } from 'zod';
import { struct, text, textMap } from '../../core/engine/scalars.ts';
import { PinList } from '../../core/protocol/imports.ts';
import { decodeBody } from '../../functions/http/body.ts';
import { type Cluster, call, type Route } from '../client/cluster.ts';
import { readSnapshot, type Snapshot, stackOf } from '../swarm/snapshot.ts';

/** What Starling says of a node, and Swarm does not. */
const Extras = z.array(
  z.object({ ID: text, SwarmID: text.optional(), Description: struct({ PushedImages: textMap }) }),
);

/** A stack's services as they run now, with the rest of the cluster that they may refer to. */
export interface LiveStack extends Snapshot {
  name: string;
  pushedImages: string[];
  pins: PinList;
  /** Nodes' IDs, by those that their hosts had in an imported Swarm. */
  heirs: Map<string | undefined, string>;
}

/** Starling answers as a Swarm's manager does, so one reader serves for both. */
function snapshotOf(cluster: Cluster): Promise<Snapshot> {
  const decoded = async <T>(route: Route, reply: z.ZodType<T>): Promise<T> =>
    decodeBody(reply, JSON.stringify(await call(cluster, route, z.unknown()))).value;
  return readSnapshot({ address: 'The cluster', call: decoded });
}

export async function readLiveStack(cluster: Cluster, name: string): Promise<LiveStack> {
  const snapshot = await snapshotOf(cluster);
  const services = snapshot.services.filter(({ Spec }) => stackOf(Spec) === name);
  if (services.length === 0)
    throw new Error(`There is no stack ${JSON.stringify(name)}. "docker stack ls" lists them.`);
  const nodes = await call(cluster, { path: '/nodes' }, Extras);
  const pushedImages = nodes.flatMap(({ Description }) => Object.keys(Description.PushedImages ?? {}));
  const pins = await call(cluster, { path: '/starling/pins' }, PinList);
  const heirs = new Map(nodes.map(({ ID, SwarmID }) => [SwarmID, ID]));
  return { ...snapshot, name, services, pushedImages, pins, heirs };
}
