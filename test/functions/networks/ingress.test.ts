import { describe, expect, test } from 'vitest';
import { type Ask, planSwitchover, switchOver } from '../../../cli/network/encrypt-ingress.ts';
import { simulate } from '../../support/sim/cluster.ts';
import { FakeDataPlane } from '../../support/sim/data-plane.ts';
import { serviceSpec } from '../../support/sim/docker.ts';
import { simulateOverlays } from '../../support/sim/overlays.ts';
import { planOf, service, stackOf } from '../../support/sim/planned-stack.ts';

const Labels = { 'starling.ingress': 'local' };
const EndpointSpec = { Ports: [{ PublishedPort: 8080, TargetPort: 80 }] };
const PORT = { protocol: 'tcp', published: 8080, target: 80 };

async function start(size = 3) {
  const cluster = await simulate({ nodes: 0 });
  const hosts = Array.from({ length: size }, () => new FakeDataPlane());
  for (const host of hosts) await cluster.addNode({}, 'Worker', host);
  const ingressOn = (at: number) => hosts[at].state?.views.find(({ ingress, removed }) => ingress && !removed);
  return { cluster, docker: cluster.docker, ingressOn };
}

describe('starling.ingress=local', () => {
  test('changes what the nodes are told, and replaces no task', async () => {
    const { cluster, docker, ingressOn } = await start();
    await docker.create('web', { EndpointSpec });
    await cluster.advance(10);
    const tasks = await docker.tasks('web');
    await docker.update('web', (spec) => Object.assign(spec, { Labels }));
    await cluster.advance(10);
    expect(ingressOn(0)?.services).toMatchObject([{ ports: [], localPorts: [PORT] }]);
    await docker.update('web', (spec) => Object.assign(spec, { Labels: { 'starling.ingress': 'cluster' } }));
    await cluster.advance(10);
    expect(ingressOn(0)?.services.map(({ ports, localPorts }) => [ports, localPorts])).toEqual([[[PORT], undefined]]);
    expect((await docker.tasks('web')).map(({ ID }) => ID)).toEqual(tasks.map(({ ID }) => ID));
  });

  test.each([
    ['start-first', Labels, [1, 0, 0]],
    ['stop-first', Labels, [1, 0, 0]],
    ['start-first', {}, [0, expect.any(Number), expect.any(Number)]],
  ])('a %s update with %j on a busy node leaves %j', async (Order, Labels, spread) => {
    const { cluster, docker } = await start();
    const TaskTemplate = { Placement: { Constraints: ['node.hostname==n1'] } };
    await docker.create('busy', { replicas: 3, TaskTemplate });
    await docker.create('web', { Labels, EndpointSpec, TaskTemplate, UpdateConfig: { Order } });
    await cluster.advance(10);
    await docker.update('web', (spec) => Object.assign(spec.TaskTemplate, { Placement: {}, ForceUpdate: 1 }));
    await cluster.advance(60);
    expect((await docker.updateStatus('web'))?.State).toBe('completed');
    expect(cluster.spread('web')).toEqual(spread);

    await docker.updateNode(cluster.nodes[0].id, { Availability: 'drain' });
    await cluster.advance(60);
    expect(cluster.spread('web').toSorted()).toEqual([0, 0, 1]);
    expect(cluster.spread('web')[0]).toBe(0);
  });

  test('an older agent gets no task, and the operator is told', async () => {
    const { cluster, docker } = await simulateOverlays({ nodes: 1 });
    const plan = await planOf(docker, stackOf([service('web', { Labels, EndpointSpec })]));
    expect(plan.Warnings).toEqual([expect.stringMatching(/^service shop_web: .* ports are closed on n1; upgrade/)]);
    const { Warnings } = await docker.ok('POST', '/services/create', serviceSpec('web', { Labels, EndpointSpec }));
    expect(Warnings).toEqual([expect.stringMatching(/ports are closed on n1; upgrade/)]);
    await cluster.advance(10);
    expect((await docker.tasks('web'))[0].Status.Err).toContain('needs a newer starling-agent on 1 node');
  });

  test('a bad value is refused', async () => {
    const { docker } = await start(0);
    await expect(docker.create('web', { Labels: { 'starling.ingress': 'host' } })).rejects.toThrow(/local or cluster/);
  });
});

describe('encrypting the ingress network', () => {
  const askOf =
    (docker, fails = (_: string) => false): Ask =>
    async ({ method = 'GET', path, body }, reply) => {
      if (fails(`${method} ${path}`)) throw new Error('the line went dead');
      return reply.parse(await docker.ok(method, path, body));
    };

  async function publishing() {
    const { cluster, docker, ingressOn } = await start(2);
    const drawn = { EndpointSpec: { Ports: [{ TargetPort: 80 }] } };
    await docker.create('gone', drawn);
    await docker.create('drawn', drawn);
    await docker.ok('DELETE', '/services/gone');
    await docker.create('web', { replicas: 2, EndpointSpec, UpdateConfig: { Order: 'start-first' } });
    await cluster.advance(10);
    const served = () =>
      ingressOn(0)
        ?.services.map(({ name, ports, endpoints }) => `${name} ${ports[0].published} ${endpoints.length}`)
        .sort();
    return { cluster, docker, ingressOn, served, switchover: await planSwitchover(askOf(docker)) };
  }

  test('moves every service over, with the ports that it had, however its version moves on', async () => {
    const { cluster, docker, ingressOn, served, switchover } = await publishing();
    let writes = 0;
    const outraced: Ask = (route, reply) =>
      route.path.includes('/update') && writes++ % 2 === 0
        ? Promise.reject(new Error('update out of sequence'))
        : askOf(docker)(route, reply);
    await switchOver(outraced, switchover);
    await cluster.advance(90);
    expect([ingressOn(0)?.encrypted, served()]).toEqual([true, ['drawn 30001 1', 'web 8080 2']]);
    expect((await docker.get('/services/web')).PreviousSpec.EndpointSpec).toMatchObject(EndpointSpec);
    expect(await planSwitchover(askOf(docker))).toBeUndefined();
  });

  test('gives the ports back if the network cannot be removed', async () => {
    const { cluster, docker, ingressOn, served, switchover } = await publishing();
    const ask = askOf(docker, (route) => route.startsWith('DELETE'));
    await expect(switchOver(ask, switchover)).rejects.toThrow(/was not encrypted: the line went dead/);
    await cluster.advance(90);
    expect([ingressOn(0)?.encrypted, served()]).toEqual([false, ['drawn 30001 1', 'web 8080 2']]);
  });

  test('after an interruption, a rollback puts a service on the new network', async () => {
    const { cluster, docker, ingressOn, served, switchover } = await publishing();
    const routes: string[] = [];
    const ask = askOf(docker, (route) => routes.includes('POST /networks/create') || !routes.push(route));
    await expect(switchOver(ask, switchover)).rejects.toThrow('docker service rollback web');
    await cluster.advance(60);
    await docker.rollBack('web');
    await cluster.advance(90);
    expect([ingressOn(0)?.encrypted, served()]).toEqual([true, ['web 8080 2']]);
  });

  test('is refused while a node cannot encrypt, or a job publishes a port', async () => {
    const { docker } = await simulateOverlays({ nodes: 1 }, [{ Encryption: false, Missing: 'install wg' }]);
    await docker.create('once', { Mode: { ReplicatedJob: {} }, EndpointSpec });
    await expect(planSwitchover(askOf(docker))).rejects.toThrow(/Node n1 cannot encrypt: install wg. The job once/);
  });
});
