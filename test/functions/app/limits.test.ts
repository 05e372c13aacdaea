import { expect, test, vi } from 'vitest';
import { newNodeSecret } from '../../../core/protocol/credentials.ts';
import { simulate } from '../../support/sim/cluster.ts';
import { serviceSpec } from '../../support/sim/docker.ts';

const Labels = { large: 'x'.repeat(64 * 1024) };
const several = <T>(length: number, make: (name: string) => T) => Array.from({ length }, (_, at) => make(`a${at}`));
const naming = (limit: string) => ({ status: 400, body: { message: expect.stringContaining(limit) } });

test.each([
  ['/services/create', serviceSpec('web')],
  ['/secrets/create', { Name: 'a', Data: 'YQ==' }],
  ['/configs/create', { Name: 'a', Data: 'YQ==' }],
  ['/networks/create', { Name: 'a', Driver: 'overlay' }],
  ['/volumes/create', { Name: 'a', Driver: 'd', ClusterVolumeSpec: { AccessMode: { MountVolume: {} } } }],
  ['/nodes/n1/update?version=1', { Role: 'worker', Availability: 'active' }],
  ['/swarm/update?version=1', {}],
])('%s names the limit on labels', async (path, body) => {
  const { docker } = await simulate({ nodes: 1 });
  expect(await docker.call('POST', path, { ...body, Labels })).toMatchObject(naming('65536 bytes'));
});

test.each([
  ['64 aliases', { Networks: [{ Target: 'site', Aliases: several(65, String) }] }],
  ['1000 attempts', { RestartPolicy: { MaxAttempts: 1001, Window: 1e9 } }],
  [
    '16 cluster volumes',
    { ContainerSpec: { Mounts: several(17, (name) => ({ Type: 'cluster', Source: name, Target: `/${name}` })) } },
  ],
])('a service with more than %s is told so', async (limit, TaskTemplate) => {
  const { docker } = await simulate({ nodes: 0 });
  await docker.ok('POST', '/networks/create', { Name: 'site' });
  const reply = await docker.call('POST', '/services/create', serviceSpec('web', { TaskTemplate }));
  expect(reply).toMatchObject(naming(limit));
});

test('a join is told the limits on a description and on nodes, and a member of a full cluster may repeat its own', async () => {
  const cluster = await simulate({ nodes: 1 });
  const { secret, address, engine } = cluster.node('n1');
  const client = cluster.clientWith((await cluster.docker.get('/swarm')).JoinTokens.Worker);
  const join = (fields: object) =>
    client.call('POST', '/agent/v1/join', {
      ...{ secret: newNodeSecret(cluster.random), address, description: engine.description },
      ...fields,
    });
  const description = { ...engine.description, Engine: { ...engine.description.Engine, Labels } };
  expect(await join({ description })).toMatchObject(naming('65536 bytes'));

  const [node] = (await cluster.context.fleet.nodes()).values();
  const full = vi.spyOn(cluster.context.fleet, 'nodes').mockResolvedValue(new Map(several(10_000, (id) => [id, node])));
  expect(await join({})).toMatchObject(naming('10000 nodes'));
  expect((await join({ secret })).status).toBe(200);
  full.mockRestore();
});
