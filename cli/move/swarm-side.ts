import pRetry from 'p-retry';
import { z } from 'zod';
import type { NodeSpec } from '../../core/engine/node.ts';
import { sameJson } from '../../core/util/collections.ts';
import { Ignored, type Swarm } from '../swarm/client.ts';
import { SwarmNode } from '../swarm/snapshot.ts';
import type { Tie } from './ties.ts';

/** Every field is kept as it came, even one that Starling does not know, or Swarm would replace the tasks. */
const Verbatim = z.object({
  Version: z.object({ Index: z.number() }),
  Spec: z.looseObject({ TaskTemplate: z.looseObject({ Placement: z.looseObject({}).optional() }) }),
});

/** An update is refused if the object has just changed, and any call fails while the managers elect a leader. */
export const patiently = <T>(work: () => Promise<T>): Promise<T> =>
  pRetry(work, { retries: 30, minTimeout: 200, maxTimeout: 1000, maxRetryTime: 30_000 });

export function tie(swarm: Swarm, { service, placement }: Tie): Promise<void> {
  const path = `/services/${service.ID}`;
  return patiently(async () => {
    const { Spec, Version } = Verbatim.parse(JSON.parse(String(await swarm.bytes({ path }))));
    const Placement = { ...Spec.TaskTemplate.Placement, ...placement };
    if (sameJson(Placement, Spec.TaskTemplate.Placement)) return;
    const body = { ...Spec, TaskTemplate: { ...Spec.TaskTemplate, Placement } };
    await swarm.call({ method: 'POST', path: `${path}/update?version=${Version.Index}`, body }, Ignored);
  });
}

export const readNode = (swarm: Swarm, id: string): Promise<SwarmNode> =>
  swarm.call({ path: `/nodes/${id}` }, SwarmNode);

export function changeNode(swarm: Swarm, id: string, change: Partial<NodeSpec>): Promise<void> {
  return patiently(async () => {
    const { Spec, Version } = await readNode(swarm, id);
    const body = { ...Spec, ...change };
    if (sameJson(body, Spec)) return;
    await swarm.call({ method: 'POST', path: `/nodes/${id}/update?version=${Version.Index}`, body }, Ignored);
  });
}
