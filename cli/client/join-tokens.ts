import { z } from 'zod';
import { type Cluster, call } from './cluster.ts';

export type Role = 'worker' | 'manager';

const Swarm = z.object({ JoinTokens: z.object({ Worker: z.string(), Manager: z.string() }) });

export async function joinTokenFor(cluster: Cluster, role: Role): Promise<string> {
  const { JoinTokens } = await call(cluster, { path: '/swarm' }, Swarm);
  const token = role === 'manager' ? JoinTokens.Manager : JoinTokens.Worker;
  if (token === '') throw new Error("A read-only token cannot see the join tokens. Use an admin's.");
  return token;
}
