import type { DockerClient } from './sim/docker.ts';

const filtered = (path: string, filters: object) => `${path}?filters=${encodeURIComponent(JSON.stringify(filters))}`;

/** The different reads that Traefik 3 makes of the cluster at each refresh. A test holds the real one to this list. */
export async function traefikReads(docker: DockerClient): Promise<string[]> {
  const [services, tasks] = [await docker.get('/services'), await docker.get('/tasks')];
  return [
    '/services',
    filtered('/networks', { scope: { swarm: true } }),
    ...services.map(({ ID }) => filtered('/tasks', { 'desired-state': { running: true }, service: { [ID]: true } })),
    ...new Set<string>(tasks.map(({ NodeID }) => `/nodes/${NodeID}`)),
  ];
}
