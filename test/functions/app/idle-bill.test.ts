import { expect, test } from 'vitest';
import { monthlyUsage } from '../../support/aws/bill.ts';
import { simulate } from '../../support/sim/cluster.ts';
import { hourlyIdleCalls, traefik } from '../../support/sim/idle-calls.ts';

// docs/reference/cost.md prices these counts. The sweep gives each ID one turn an hour. The large cluster is slow to
// simulate and gets half an hour, so its reads allow for more than half of the turns falling in that.
// Which IDs the simulator draws also moves them, by up to about 1%, even over a whole hour.
test.each([
  [3, 1.6, { heartbeats: 550, otherCalls: 6, reads: 2870, writes: 650, timers: 100, polls: 550 }],
  [100, 17, { heartbeats: 9050, otherCalls: 200, reads: 15_000, writes: 9250, timers: 190, polls: 18_000 }],
])(
  'the calls of a quiet cluster of %i nodes are modelled at no more than %d dollars a month',
  async (nodes, dollars, most) => {
    const calls = await hourlyIdleCalls(nodes, nodes > 3 ? 30 : 60);
    for (const [name, limit] of Object.entries(most)) expect.soft(calls[name], name).toBeLessThanOrEqual(limit);
    expect(monthlyUsage(calls)).toBeLessThanOrEqual(dollars);
  },
);

test('a Traefik on 20 nodes and 50 services is modelled at under 2 dollars a month', async () => {
  const without = await hourlyIdleCalls(20, 6, undefined, { services: 50 });
  const calls = await hourlyIdleCalls(20, 6, traefik, { services: 50 });
  expect(calls.socketCalls).toBeLessThan(2100);
  expect(monthlyUsage(calls) - monthlyUsage(without)).toBeLessThan(2);
});

// Ten services share the replicas. The more nodes there are, the less the cluster's own costs hide theirs.
test.each([
  [3, 30],
  [20, 30],
  [3, 80],
])('usage adds less than a tenth to the calls of %i nodes with %i tasks each', async (nodes, tasks) => {
  const replicas = (nodes * tasks) / 10;
  const without = await hourlyIdleCalls(nodes, 10, undefined, { replicas, isMetered: false });
  const calls = await hourlyIdleCalls(nodes, 10, undefined, { replicas });
  expect(monthlyUsage(calls)).toBeLessThan(1.1 * monthlyUsage(without));
  expect((calls.writes - without.writes) / calls.heartbeats).toBeLessThan(tasks > 30 ? 0.2 : 0.01);
});

test('a heartbeat reads one item while its node is unchanged, and still sees a change or a removal at once', async () => {
  const cluster = await simulate({ nodes: 2 });
  const node = cluster.node('n1');
  await node.stop();
  const beat = async () => {
    await cluster.context.cluster.read();
    const { usage } = cluster.ports.state;
    const before = usage.readUnits;
    const { status } = await cluster.clientWith(node.secret).call('POST', '/agent/v1/heartbeat');
    return { status, reads: usage.readUnits - before };
  };
  const state = async () => (await cluster.docker.get('/nodes/n1')).Status.State;
  expect(await beat()).toEqual({ status: 200, reads: 1 });

  await cluster.advance(60);
  expect(await state()).toBe('down');
  await beat();
  expect(await state()).toBe('ready');
  await beat();
  expect(await beat()).toEqual({ status: 200, reads: 1 });

  await cluster.docker.ok('DELETE', '/nodes/n1?force=true');
  expect(await beat()).toMatchObject({ status: 401 });
});
