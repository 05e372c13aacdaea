import { PROTOCOL_VERSION } from '../../core/protocol/agent.ts';
import { randomId } from '../../core/util/ids.ts';
import type { NodesContext } from '../nodes/context.ts';
import { storePacked } from './packing.ts';
import { presenceKey, requestKey } from './records.ts';
import { refusalOf } from './refusal.ts';

/** Asks something of a node for a controller, which cannot wait. The effect shows elsewhere, and the reply expires. */
export async function tell(
  context: NodesContext,
  nodeId: string,
  type: string,
  params: unknown,
  deadline: number,
): Promise<void> {
  const refusal = await refusalOf(context, nodeId, type);
  if (refusal !== undefined) throw new Error(refusal);
  const id = randomId(context.random);
  await storePacked(context, id, params, (sealedParams) =>
    context.auxiliary.write((commit) => {
      commit.overwrite(requestKey(id), { nodeId, type, sealedParams, inboxId: id, deadline }, deadline);
      commit.overwrite(presenceKey(id), deadline, deadline);
    }),
  );
  await context.queues.send(nodeId, { protocol: PROTOCOL_VERSION, kind: 'request', id });
}
