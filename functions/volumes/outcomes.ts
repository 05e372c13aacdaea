import type { CallResult, VolumeReport } from '../../core/protocol/volumes.ts';
import { backoff } from '../../core/util/clock.ts';
import type { PendingCall, Publication, Setback, Volume } from './records.ts';

// What a node's word does to a volume.

const FIRST_RETRY_MS = 100;
const LONGEST_RETRY_MS = 10 * 60_000;
const MAX_ERROR_LENGTH = 300;

function withPublication(volume: Volume, nodeId: string, change: Partial<Publication>): Volume {
  const publication = volume.publications[nodeId];
  if (!publication) return volume;
  return { ...volume, publications: { ...volume.publications, [nodeId]: { ...publication, ...change } } };
}

export function afterCall(before: Volume, call: PendingCall, result: CallResult, now: number): Volume {
  const volume = { ...before, call: undefined };
  const { method, target = '' } = call;

  const error = result.error ?? (method === 'create' && !result.created ? 'the plugin named no volume' : undefined);
  if (error !== undefined) {
    const count = ((call.target ? volume.publications[target] : volume)?.setback?.count ?? 0) + 1;
    const setback: Setback = {
      error: `${method} failed: ${error.slice(0, MAX_ERROR_LENGTH)}`,
      count,
      retryAt: now + backoff(count - 1, FIRST_RETRY_MS, LONGEST_RETRY_MS),
      nodeId: call.nodeId,
    };
    if (call.target) return withPublication(volume, target, { setback });
    return { ...volume, setback, mayExist: (method === 'create' && !result.refused) || volume.mayExist };
  }

  switch (method) {
    case 'create':
      return { ...volume, created: result.created, mayExist: undefined, setback: undefined };
    case 'delete':
      return { ...volume, created: undefined, setback: undefined };
    case 'publish':
      return withPublication(volume, target, {
        state: 'published',
        publishContext: result.publishContext,
        setback: undefined,
      });
    case 'unpublish':
      return withPublication(volume, target, { attachedTo: undefined, setback: undefined });
  }
}

export function afterReport(volume: Volume, nodeId: string, { publication, state, error }: VolumeReport): Volume {
  const present = volume.publications[nodeId];
  if (present?.id !== publication) return volume;
  if (state === 'unpublished') {
    const change = { state: 'pending-controller-unpublish', nodeError: undefined } as const;
    return present.state === 'pending-node-unpublish' ? withPublication(volume, nodeId, change) : volume;
  }
  const nodeError = state === 'failing' ? error?.slice(0, MAX_ERROR_LENGTH) : undefined;
  return withPublication(volume, nodeId, { nodeError });
}
