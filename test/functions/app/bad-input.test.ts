import fc from 'fast-check';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { ContainerSpec } from '../../../core/engine/container-spec.ts';
import { NodeDescription, NodeSpec } from '../../../core/engine/node.ts';
import { Driver, flag, struct, text, textMap } from '../../../core/engine/scalars.ts';
import { ServiceSpec, TaskTemplate } from '../../../core/engine/service-spec.ts';
import { VolumeCreate } from '../../../core/engine/volume.ts';
import { NodeMessage, TaskStatus } from '../../../core/protocol/agent.ts';
import { allRoutes } from '../../../functions/app/routes.ts';
import { awkwardText, roughly } from '../../support/arbitraries.ts';
import { simulate } from '../../support/sim/cluster.ts';

// The simulated cluster fails a test in which the API, a controller or an agent has logged an error.

const RUNS = { seed: 1, numRuns: Number(process.env.STARLING_RUNS ?? 200) };
/** Swarm answers these with a 500, and clients have come to match on them. */
const SWARMS_OWN = /^rpc error: code = Unknown|network .* not found/s;

function expectNoCrash({ status, body }) {
  if (status === 500) expect(body.message).toMatch(SWARMS_OWN);
  expect(status).not.toBe(503);
}

const over = (base, value) => (typeof value === 'object' && !Array.isArray(value) ? { ...base, ...value } : value);
const escaped = (raw) => encodeURIComponent(raw.toWellFormed());

const inTemplate = (template) => ({ TaskTemplate: over({ ContainerSpec: { Image: 'app:1' } }, template) });
const serviceSpecs = fc.oneof(
  roughly(ServiceSpec).map((spec) => over(inTemplate({}), spec)),
  roughly(TaskTemplate).map(inTemplate),
  roughly(ContainerSpec).map((container) => inTemplate({ ContainerSpec: over({ Image: 'app:1' }, container) })),
);

test('any service is refused, or is run and removed', async () => {
  const cluster = await simulate({ nodes: 1 });
  let accepted = 0;
  const property = fc.asyncProperty(serviceSpecs, async (spec) => {
    const reply = await cluster.docker.call('POST', '/services/create', JSON.stringify(spec));
    expectNoCrash(reply);
    if (reply.status !== 201) return;
    accepted++;
    await cluster.docker.get('/tasks');
    await cluster.docker.ok('DELETE', `/services/${reply.body.ID}`);
  });
  await fc.assert(property, RUNS);
  expect(accepted).toBeGreaterThan(RUNS.numRuns / 10);
  expect(await cluster.docker.get('/tasks')).toEqual([]);
});

const File = struct({ Name: text, Labels: textMap, Data: text, Driver, Templating: Driver });
const Subnet = struct({ Subnet: text, IPRange: text, Gateway: text, AuxiliaryAddresses: textMap });
const Network = struct({ Name: text, Ingress: flag, Options: textMap, IPAM: struct({ Config: z.array(Subnet) }) });

test.each([
  ['/secrets/create', File, { Name: 'a', Data: 'YQ==' }],
  ['/configs/create', File, { Name: 'a', Data: 'YQ==' }],
  ['/networks/create', Network, { Name: 'a', Driver: 'overlay' }],
  ['/volumes/create', VolumeCreate, { Name: 'a', Driver: 'd', ClusterVolumeSpec: { AccessMode: { MountVolume: {} } } }],
  ['/starling/tokens', struct({ Name: text, Role: text }), { Name: 'a', Role: 'admin' }],
  ['/nodes/n1/update?version=1', NodeSpec, {}],
])('any body for %s is taken or refused', async (path, schema, base) => {
  const { docker } = await simulate({ nodes: 1 });
  const send = async (body) => expectNoCrash(await docker.call('POST', path, JSON.stringify(over(base, body))));
  await fc.assert(fc.asyncProperty(roughly(schema), send), RUNS);
});

test('any path, query or filter on any route is answered', async () => {
  const cluster = await simulate({ nodes: 1 });
  const routes = allRoutes(cluster.context).filter(({ method, path }) => method !== 'ALL' && path !== '/events');
  const filters = fc
    .dictionary(
      fc.constantFrom('id', 'name', 'label', 'service', 'node', 'mode', 'driver', 'until'),
      fc.array(awkwardText, { maxLength: 2 }),
      { maxKeys: 1 },
    )
    .map((json) => JSON.stringify(json));
  const query = fc.tuple(
    fc.constantFrom('filters', 'filters', 'version', 'since', 'tail', 'network', 'revision'),
    fc.oneof(filters, awkwardText),
  );
  const agent = cluster.clientWith(cluster.node('n1').secret);
  const property = fc.asyncProperty(
    fc.constantFrom(...routes),
    awkwardText,
    query,
    async ({ method, path }, id, [key, value]) => {
      const url = `${path.replace(/:\w+(\{.*?\}+)?/g, () => escaped(id))}?${key}=${escaped(value)}`;
      const reply = await (path.startsWith('/agent/') ? agent : cluster.docker).call(method, url);
      if (!path.startsWith('/swarm/:')) expectNoCrash(reply);
    },
  );
  await fc.assert(property, { ...RUNS, numRuns: 5 * RUNS.numRuns });
});

test('whatever a node says of itself or its task, the cluster can still be listed and scheduled', async () => {
  const cluster = await simulate({ nodes: 1 });
  const { docker } = cluster;
  await docker.create('web', { Mode: { Global: {} }, TaskTemplate: { Placement: { Constraints: ['node.ip!=::1'] } } });
  const [{ ID: taskId }] = await docker.tasks('web');
  const node = cluster.node('n1');
  const agent = cluster.clientWith(node.secret);
  const property = fc.asyncProperty(
    roughly(NodeDescription.partial()),
    roughly(TaskStatus.partial()),
    async (fields, status) => {
      const description = over(node.engine.description, fields);
      expectNoCrash(await agent.call('PUT', '/agent/v1/description', { address: node.address, description }));
      const statuses = [{ taskId, status: { ...over({ message: '', timestamp: 0 }, status), state: 'running' } }];
      expectNoCrash(await agent.call('POST', '/agent/v1/statuses', { statuses }));
      await Promise.all(['/nodes', '/tasks', '/info'].map((path) => docker.get(path)));
    },
  );
  await fc.assert(property, RUNS);
});

test("whatever is on an agent's queue, it ends up running what it should", async () => {
  const cluster = await simulate({ nodes: 1 });
  await cluster.docker.create('web', { replicas: 2 });
  const kinds = fc.constantFrom('network', 'request', 'unheard-of').map((kind) => ({ protocol: 1, kind }));
  const mixed = fc.tuple(roughly(NodeMessage), kinds).map(([message, kind]) => over(message, kind));
  const deliver = async (message) => {
    await cluster.queues.send(cluster.node('n1').id, message);
    await cluster.clock.settle();
  };
  await fc.assert(fc.asyncProperty(fc.oneof(roughly(NodeMessage), mixed, fc.jsonValue()), deliver), RUNS);
  await cluster.docker.scale('web', 3);
  await cluster.advance(12);
  expect([cluster.running().length, cluster.starts]).toEqual([3, 3]);
});
