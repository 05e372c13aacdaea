import { CLUSTER_KEY_API, Rotation, type RotationStep } from '../../core/protocol/cluster-key.ts';
import { readStrictBody } from '../http/body.ts';
import { type Route, route } from '../http/route.ts';
import { retrying } from '../store/store.ts';
import type { KeysContext } from './context.ts';
import { beginRotation, continueRotation } from './rotation.ts';

export function clusterKeyRoutes(context: KeysContext): Route[] {
  return [
    route('POST', `${CLUSTER_KEY_API}/rotate`, 'cluster-key.rotate', async (c) =>
      c.json({ generation: await retrying(context, () => beginRotation(context)) } satisfies Rotation),
    ),
    route('POST', `${CLUSTER_KEY_API}/continue`, 'cluster-key.rotate', async (c) => {
      const { generation } = await readStrictBody(c.req, Rotation);
      const isDone = await retrying(context, () => continueRotation(context, generation));
      return c.json({ isDone } satisfies RotationStep);
    }),
  ];
}
