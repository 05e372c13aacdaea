import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { sum } from '../../../core/util/collections.ts';
import { emptyLedger } from '../../../functions/nodes/ledger.ts';
import type { Node } from '../../../functions/nodes/records.ts';
import { demandOf } from '../../../functions/scheduler/demand.ts';
import { revisionOf } from '../../../functions/services/revision-of.ts';
import { planRebalance } from '../../../functions/upkeep/plan-rebalance.ts';
import { aNode } from '../../support/records.ts';
import { type SimCluster, simulate } from '../../support/sim/cluster.ts';
import { serviceSpec } from '../../support/sim/docker.ts';

const AUTO = { Labels: { 'starling.rebalance': 'auto' } };

/** The services are all on n1, and two more nodes are empty. */
async function lopsided(services: Record<string, object>) {
  const cluster = await simulate({ nodes: 1 });
  cluster.defineImage('app:1', { healthMs: 1000 });
  for (const [name, fields] of Object.entries(services)) await cluster.docker.create(name, fields);
  await cluster.advance(3);
  await cluster.addNode();
  await cluster.addNode();
  return cluster;
}

const rebalance = ({ docker }: SimCluster, body = {}) => docker.ok('POST', '/starling/rebalance', body);

describe('a rebalance', () => {
  test('makes the moves of its dry run, one at a time, and then finds none', async () => {
    const cluster = await lopsided({ web: { replicas: 6 } });
    const before = await cluster.docker.get('/services/web');
    const { Moves } = await rebalance(cluster, { DryRun: true });
    await cluster.advance(10);
    expect([Moves.length, cluster.spread()]).toEqual([4, [6, 0, 0]]);
    expect((await rebalance(cluster)).Moves).toEqual(Moves);
    await cluster.watch(10, () => expect([5, 6]).toContain(cluster.running().length));
    expect([cluster.spread(), cluster.starts]).toEqual([[2, 2, 2], 10]);
    expect([(await rebalance(cluster)).Moves, (await cluster.docker.get('/starling/rebalance')).Moves]).toEqual([
      [],
      [],
    ]);
    expect(await cluster.docker.get('/services/web')).toEqual(before);
  });

  test('evens out services of one replica, also when asked twice', async () => {
    const cluster = await lopsided(Object.fromEntries([...'abcdef'].map((name) => [name, {}])));
    await rebalance(cluster);
    await rebalance(cluster);
    await cluster.advance(10);
    expect([cluster.spread(), cluster.starts]).toEqual([[2, 2, 2], 10]);
  });

  test('leaves alone a local volume, and services that were not named', async () => {
    const ContainerSpec = { Mounts: [{ Type: 'volume', Source: 'data', Target: '/data' }] };
    const cluster = await lopsided({ db: { replicas: 3, TaskTemplate: { ContainerSpec } }, web: { replicas: 3 } });
    expect(await rebalance(cluster, { Services: ['db'] })).toMatchObject({
      Moves: [],
      Skipped: [{ Service: 'db', Reason: 'it keeps data in the local volume data' }],
    });
    await expect(rebalance(cluster, { Services: ['nope'] })).rejects.toThrow(/404.*nope/);
  });

  test('gives up a move whose replacement fails, and says why', async () => {
    const cluster = await lopsided({ web: { replicas: 3 } });
    cluster.node('n2').engine.setImage('app:1', { pullError: 'manifest unknown' });
    await rebalance(cluster);
    await cluster.advance(120);
    expect(cluster.spread()).toEqual([2, 0, 1]);
    expect((await cluster.docker.get('/starling/rebalance')).Moves).toMatchObject([
      { To: 'n2', State: 'given-up', Blocker: { Kind: 'image' } },
    ]);
  });
});

describe('starling.rebalance=auto', () => {
  test('waits until a node has been stable, and never fills one that flaps', async () => {
    const cluster = await lopsided({ web: { replicas: 6, ...AUTO }, other: { replicas: 2 } });
    for (let round = 0; round < 5; round++) {
      if (round === 2) expect(cluster.spread('web')).toEqual([6, 0, 0]);
      cluster.node('n3').isCutOff = true;
      await cluster.advance(30);
      cluster.node('n3').isCutOff = false;
      await cluster.advance(90);
    }
    expect([cluster.spread('web'), cluster.spread('other'), cluster.starts]).toEqual([[3, 3, 0], [2, 0, 0], 11]);
    await cluster.advance(400);
    expect(cluster.spread('web')).toEqual([2, 2, 2]);
  });

  test('is refused with a bad value, or on a service that cannot move', async () => {
    const { docker } = await simulate({ nodes: 0 });
    await expect(docker.create('a', { Labels: { 'starling.rebalance': 'yes' } })).rejects.toThrow(/auto or manual/);
    await expect(docker.create('a', { ...AUTO, Mode: { Global: {} } })).rejects.toThrow(/for a replicated service/);
  });
});

describe('a plan', () => {
  const NODES = [0, 1, 2, 3, 4];
  const CPUS = 12;
  const zoneOf = (node: number) => (node < 2 ? 'a' : 'b');
  const counts = fc.array(fc.nat(3), { minLength: NODES.length, maxLength: NODES.length });
  const PLACEMENTS = [
    {},
    { MaxReplicas: 1 },
    { Constraints: ['node.labels.zone==a'] },
    { Preferences: [{ Spread: { SpreadDescriptor: 'node.labels.zone' } }] },
  ];
  const service = fc.record({ counts, Placement: fc.constantFrom<object>(...PLACEMENTS), cpus: fc.nat(2) });

  /** Each service's count on each node after the plan, and how many moves that took. */
  function planned(services: { counts: number[]; Placement: object; cpus: number }[]) {
    const movable = services.map(({ counts, Placement, cpus }, at) => {
      const TaskTemplate = { Placement, Resources: { Reservations: { NanoCPUs: cpus } } };
      const demand = demandOf(revisionOf(`service${at}`, { spec: serviceSpec('s', { TaskTemplate }) }, {}));
      return { demand, nodeIds: NODES.flatMap((node) => Array(counts[node]).fill(`${node}`)) };
    });
    const hosts = NODES.map((at) => {
      const node = aNode(`${at}`, { Resources: { NanoCPUs: CPUS } }) as Node;
      node.spec.Labels.zone = zoneOf(at);
      const active = Object.fromEntries(services.map(({ counts }, index) => [`service${index}`, counts[at]]));
      const reserved = { cpu: sum(services, ({ counts, cpus }) => counts[at] * cpus) };
      return { node, ledger: { ...emptyLedger(node), active, reserved }, volumes: [], pushed: new Map() };
    });
    const { moves } = planRebalance(hosts, movable, () => true, 0);
    const after = services.map((each) => ({ ...each, counts: [...each.counts] }));
    for (const { demand, from, to } of moves) {
      const { counts } = after[movable.findIndex((each) => each.demand === demand)];
      counts[+from]--;
      counts[+to]++;
    }
    return { after, moves: moves.length };
  }

  test('keeps to every rule, and leaves nothing for a second', () => {
    const property = fc.property(fc.array(service, { maxLength: 5 }), (services) => {
      const { after } = planned(services);
      expect(planned(after).moves).toBe(0);
      for (const [at, { counts, Placement, cpus }] of after.entries()) {
        for (const node of NODES.filter((each) => counts[each] > services[at].counts[each])) {
          if ('MaxReplicas' in Placement) expect(counts[node]).toBe(1);
          if ('Constraints' in Placement) expect(zoneOf(node)).toBe('a');
          const reserved = (all) => sum(all as typeof after, (each) => each.counts[node] * each.cpus);
          if (cpus > 0) expect(reserved(after)).toBeLessThanOrEqual(Math.max(CPUS, reserved(services)));
        }
      }
    });
    fc.assert(property, { seed: 1, numRuns: 200 });
  });

  test('evens out one service with the fewest moves', () => {
    const property = fc.property(counts, (before) => {
      const total = sum(before, Number);
      const even = NODES.map((at) => Math.floor(total / NODES.length) + Number(at < total % NODES.length));
      const fewest = sum(
        before.toSorted((a, b) => b - a).map((count, at) => Math.max(0, count - even[at])),
        Number,
      );
      const { after, moves } = planned([{ counts: before, Placement: {}, cpus: 0 }]);
      expect([after[0].counts.toSorted((a, b) => b - a), moves]).toEqual([even, fewest]);
    });
    fc.assert(property, { seed: 1, numRuns: 300 });
  });

  test('levels zones before nodes', () => {
    const { after } = planned([{ counts: [0, 0, 4, 4, 4], Placement: PLACEMENTS[3], cpus: 0 }]);
    expect(after[0].counts).toEqual([3, 3, 2, 2, 2]);
  });
});
