// The records that outlast `npm run bench -- churn`, followed for days on the virtual clock.
import { expect, test } from 'vitest';
import { census, itemsOf } from '../../support/census.ts';
import { type SimCluster, simulate } from '../../support/sim/cluster.ts';
import { withoutHeartbeats } from '../../support/sim/costs.ts';
import { FakeDataPlane } from '../../support/sim/data-plane.ts';
import { deploying, shop } from '../../support/sim/deployer.ts';

const DAY_SECONDS = 24 * 3600;
const ROUNDS_A_DAY = 6;
const AUDIT_DAYS = 2;

async function itemsByKind({ ports }: SimCluster): Promise<Record<string, number>> {
  const kinds = census([...(await itemsOf(ports.state)), ...(await itemsOf(ports.auxiliary))]);
  return Object.fromEntries([...kinds].map(([kind, { items }]) => [kind, items]));
}

/** A node joins and leaves, and meanwhile a service lives and dies on a network of its own. */
async function churn(cluster: SimCluster, Name: string): Promise<void> {
  const { docker } = cluster;
  const visitor = await cluster.addNode({}, 'Worker', new FakeDataPlane());
  await docker.ok('POST', '/networks/create', { Name, Driver: 'overlay', Options: { encrypted: '' } });
  const TaskTemplate = { Networks: [{ Target: Name }] };
  await docker.create(Name, { replicas: 2, TaskTemplate, EndpointSpec: { Ports: [{ TargetPort: 80 }] } });
  await cluster.advance(5);
  await cluster.exit((await docker.running(Name))[0], 1);
  await docker.setImage(Name, 'app:2');
  await cluster.advance(60);
  await docker.ok('DELETE', `/services/${Name}`);
  await docker.ok('DELETE', `/networks/${Name}`);
  await visitor.stop();
  await docker.ok('DELETE', `/nodes/${visitor.id}?force=true`);
}

test('the tables level off over days of churn, and are as they began once all is removed and has expired', async () => {
  const cluster = await withoutHeartbeats(0);
  cluster.auditDays = AUDIT_DAYS;
  await cluster.stopServer();
  await cluster.startServer();
  await cluster.addNode({}, 'Worker', new FakeDataPlane());
  const { deploy } = await deploying(cluster);
  await cluster.advance(60);
  const { audit: _, events: __, ...start } = await itemsByKind(cluster);

  const days = [];
  for (let day = 0; day < AUDIT_DAYS + 2; day++) {
    for (let round = 0; round < ROUNDS_A_DAY; round++) {
      const dueAt = cluster.clock.now() + (1000 * DAY_SECONDS) / ROUNDS_A_DAY;
      await deploy(shop({ web: { Mode: { Global: {} } } }, { key: `${day} ${round}` }));
      await churn(cluster, `r${day}-${round}`);
      await cluster.clock.advance(dueAt - cluster.clock.now());
    }
    days.push(await itemsByKind(cluster));
  }
  const [first, , third, last] = days;
  expect(last).toEqual({
    ...third,
    // Events are stored in batches, whose number varies a little.
    events: expect.toSatisfy((batches) => batches < 1.25 * first.events),
    'task-events': expect.toSatisfy((batches) => batches < 1.25 * first['task-events']),
    'removed-nodes': 4 * ROUNDS_A_DAY,
    releases: 10,
  });

  await cluster.docker.ok('DELETE', '/services/shop_web');
  await cluster.docker.ok('DELETE', '/secrets/shop_key');
  await cluster.advance(AUDIT_DAYS * DAY_SECONDS + 600);
  const ofIngress = { networks: 1, 'network-heads': 1, names: start.names + 1 };
  const guards = { 'network-registry': 1, references: 1 };
  expect(await itemsByKind(cluster)).toEqual({
    ...start,
    ...ofIngress,
    ...guards,
    'token-uses': 1,
    // Of the change to the heartbeat, which was made while records were kept for 90 days.
    audit: 1,
    'removed-nodes': 4 * ROUNDS_A_DAY,
  });
});

test('a global service keeps no group for nodes that have gone, and has one again when another joins', async () => {
  const cluster = await simulate({ nodes: 1 });
  await cluster.docker.create('web', { Mode: { Global: {} } });
  for (let visit = 0; visit < 40; visit++) {
    const visitor = await cluster.addNode();
    expect(visitor.engine.running()).toHaveLength(1);
    await visitor.stop();
    await cluster.docker.ok('DELETE', `/nodes/${visitor.id}?force=true`);
  }
  expect(await itemsByKind(cluster)).toMatchObject({ groups: 1, tasks: 1 });
});
