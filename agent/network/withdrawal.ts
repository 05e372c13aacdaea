import { type Clock, sleep } from '../../core/util/clock.ts';
import type { Task } from '../contracts/task.ts';
import { withTimeout } from '../runtime/waiting.ts';
import type { Calls } from './data-plane.ts';
import type { Overlays } from './overlays.ts';

/** A stop waits for the node's own view to drop the task in rounds, and between two asks the control plane. */
const ROUND_MS = 5_000;
const ROUNDS = 6;
/** For the other nodes to follow, and for connections that were just sent here to be accepted. */
const MARGIN_MS = 2_000;
/** How much longer a stop waits while the task is called. A client that keeps addresses may never let go. */
const PATIENCE_MS: Record<keyof Calls, number> = {
  direct: 10_000,
  // Enough for a node to restart its agent, or to make up for a lost announcement with AWS's slower heartbeat.
  balanced: 30_000,
};
const CHECK_MS = 500;

/** Resolves once no node should be sending new connections to a task that is no longer wanted. */
export async function untilWithdrawn(overlays: Overlays, clock: Clock, task: Task, signal: AbortSignal): Promise<void> {
  const within = <T>(ms: number, work: (limit: AbortSignal) => Promise<T>): Promise<T | undefined> =>
    withTimeout(clock, ms, signal, work).catch(() => undefined);

  const began = clock.now();
  for (let round = 1; round <= ROUNDS; round++) {
    await within(ROUND_MS, (limit) => overlays.untilUnlisted(task, limit));
    if (!overlays.isListed(task)) break;
    const isAnswering = await within(ROUND_MS, (limit) =>
      Promise.race([overlays.refetch(task), overlays.untilUnlisted(task, limit).then(() => true)]),
    );
    // With the control plane away no view will come, and the task must stop all the same.
    if (!isAnswering) break;
  }
  // When the news was slow to take effect here, it may be slower still elsewhere.
  const lagMs = overlays.isListed(task) ? 0 : Math.min(ROUND_MS, clock.now() - began);
  await sleep(clock, MARGIN_MS + lagMs, signal);
  // Calls to a task that is still listed would never end.
  if (overlays.isListed(task)) return;

  const quietFrom = clock.now();
  for (;;) {
    const kinds = (await within(PATIENCE_MS.direct, () => overlays.callsTo(task))) ?? [];
    signal.throwIfAborted();
    if (!kinds.some((kind) => clock.now() < quietFrom + PATIENCE_MS[kind])) return;
    await sleep(clock, CHECK_MS, signal);
  }
}
