import type { Engine, Lab } from '../lab/index.ts';

/** A real Swarm of n1, n2 and n3. The first is its manager. */
export async function startSwarm(lab: Lab): Promise<Engine[]> {
  const engines = await Promise.all(['n1', 'n2', 'n3'].map((name) => lab.addEngine(name)));
  const [{ docker, host }, ...workers] = engines;
  await docker.run('swarm', 'init', `--advertise-addr=${host.address}`);
  const token = await docker.run('swarm', 'join-token', '--quiet', 'worker');
  for (const worker of workers) await worker.docker.run('swarm', 'join', `--token=${token}`, host.address);
  return engines;
}
