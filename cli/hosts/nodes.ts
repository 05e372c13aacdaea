import pRetry from 'p-retry';
import { z } from 'zod';
import { type NodeRole, NodeSpec } from '../../core/engine/node.ts';
import { LONGEST_EXCUSE_SECONDS } from '../../core/protocol/excuse.ts';
import { sleep, systemClock } from '../../core/util/clock.ts';
import { type Cluster, call, Refusal, Unreachable } from '../client/cluster.ts';

const POLL_MS = 500;

const Node = z.object({
  ID: z.string(),
  Version: z.object({ Index: z.number() }),
  Spec: NodeSpec,
  Description: z.object({
    Hostname: z.string(),
    Engine: z.object({ Labels: z.record(z.string(), z.string()).default({}) }),
  }),
  Status: z.object({ State: z.string() }),
});
export type Node = z.infer<typeof Node>;

const pathOf = (id: string): string => `/nodes/${encodeURIComponent(id)}`;

/** By its whole ID alone: the API would also take a name, and this ID is a host's word. */
export async function findNode(cluster: Cluster, id: string): Promise<Node | undefined> {
  try {
    const node = await call(cluster, { path: pathOf(id) }, Node);
    return node.ID === id ? node : undefined;
  } catch (error) {
    if (error instanceof Refusal && error.status === 404) return undefined;
    throw error;
  }
}

/** Gives undefined if the time runs out first. It waits through an outage of the control plane. */
export async function untilNode(
  cluster: Cluster,
  id: string,
  isAsWanted: (node: Node) => boolean,
  timeoutMs: number,
): Promise<Node | undefined> {
  const deadline = systemClock.now() + timeoutMs;
  do {
    const node = await findNode(cluster, id).catch((error) => {
      if (error instanceof Unreachable || (error instanceof Refusal && error.status >= 500)) return undefined;
      throw error;
    });
    if (node && isAsWanted(node)) return node;
    await sleep(systemClock, POLL_MS);
  } while (systemClock.now() < deadline);
  return undefined;
}

export const isReady = (node: Node): boolean => node.Status.State === 'ready';

/** Keeps the labels that are not named, and the role unless one is given. */
export async function shapeNode(
  cluster: Cluster,
  id: string,
  { role, label }: { role?: NodeRole; label?: Record<string, string> },
): Promise<void> {
  const update = async (): Promise<void> => {
    const { Spec, Version } = await call(cluster, { path: pathOf(id) }, Node);
    const body = { ...Spec, Role: role ?? Spec.Role, Labels: { ...Spec.Labels, ...label } };
    if (JSON.stringify(body) === JSON.stringify(Spec)) return;
    await call(cluster, { method: 'POST', path: `${pathOf(id)}/update?version=${Version.Index}`, body }, z.unknown());
  };
  // A node that has just joined is still describing itself.
  await pRetry(update, { retries: 5, minTimeout: 100, shouldRetry: ({ error }) => /sequence/.test(error.message) });
}

/** The node keeps its tasks for this long, even if it sends no heartbeat. */
export async function excuseNode(cluster: Cluster, id: string, seconds: number): Promise<void> {
  const body = { Seconds: Math.min(seconds, LONGEST_EXCUSE_SECONDS) };
  await call(cluster, { method: 'POST', path: `/starling${pathOf(id)}/excuse`, body }, z.unknown()).catch((error) => {
    if (!(error instanceof Refusal && error.status === 404)) throw error;
    throw new Error(`${error.message}. If the control plane is older than this command, upgrade it first.`);
  });
}

export async function removeNode(cluster: Cluster, id: string): Promise<void> {
  await call(cluster, { method: 'DELETE', path: `${pathOf(id)}?force=true` }, z.unknown());
}
