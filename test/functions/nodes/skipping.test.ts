import { expect, test, vi } from 'vitest';
import { hasMoved } from '../../../agent/metrics/movement.ts';
import { type SimCluster, simulate } from '../../support/sim/cluster.ts';
import { FakeMeter } from '../../support/sim/meter.ts';
import type { SimNode } from '../../support/sim/node.ts';

/** A fleet with the heartbeat of AWS. `lose` picks heartbeats that vanish on their way, with no answer. */
async function fleetOf(nodes: number) {
  const cluster = await simulate({ nodes: 0 });
  const meters: FakeMeter[] = [];
  cluster.meterOf = () => meters[meters.push(new FakeMeter(cluster.clock)) - 1];
  await cluster.docker.setHeartbeat(20);
  for (let count = 0; count < nodes; count++) await cluster.addNode();
  await cluster.advance(180);

  const beats: string[] = [];
  const link = { lose: (_: string): boolean => false };
  const deliver = cluster.fetch.bind(cluster);
  vi.spyOn(cluster, 'fetch').mockImplementation((path, init) => {
    if (!path.includes('/heartbeat')) return deliver(path, init);
    const secret = new Headers(init.headers).get('authorization').replace('Bearer ', '');
    if (link.lose(secret)) {
      return new Promise((_, reject) => init.signal?.addEventListener('abort', () => reject(init.signal.reason)));
    }
    beats.push(secret);
    return deliver(path, init);
  });
  const beatsOf = ({ secret }: SimNode) => beats.filter((each) => each === secret).length;
  const justHeard = async (node: SimNode) => {
    for (const before = beatsOf(node); beatsOf(node) === before; ) await cluster.advance(1);
  };
  return { cluster, meters, link, beats, beatsOf, justHeard };
}

const statusesIn = async ({ context }: SimCluster) => [...(await context.fleet.nodes()).values()].map((n) => n.status);
const lostIn = async (cluster: SimCluster) => (await statusesIn(cluster)).filter(({ lost }) => lost).length;

test('a fleet of under 50 nodes skips no heartbeat', async () => {
  const { cluster, beats } = await fleetOf(5);
  await cluster.advance(200);
  expect(beats.length).toBeGreaterThanOrEqual(5 * 9);
});

test('a large fleet skips every other heartbeat, but a node with news or a bad link does not', async () => {
  const { cluster, meters, link, beats, beatsOf, justHeard } = await fleetOf(50);
  const [busy, unlucky, quiet] = cluster.nodes;
  const before = await statusesIn(cluster);

  // The heartbeat after a skipped one is lost, and so are the next three tries.
  await justHeard(unlucky);
  let losses = 4;
  link.lose = (secret) => secret === unlucky.secret && losses-- > 0;
  await justHeard(unlucky);

  beats.length = 0;
  for (let step = 0; step < 8; step++) {
    meters[0].diskPercent += 8;
    await cluster.advance(20);
  }
  expect(beatsOf(quiet)).toBe(4);
  expect(beatsOf(busy)).toBeGreaterThanOrEqual(6);
  expect(beatsOf(unlucky)).toBeGreaterThanOrEqual(7);
  expect(await statusesIn(cluster)).toEqual(before);
});

test('a node that skips is lost within about four periods, and an outage is still seen for what it is', async () => {
  const { cluster, link, justHeard } = await fleetOf(52);
  const [dead] = cluster.nodes;
  await justHeard(dead);
  await dead.powerOff();
  await cluster.advance(58);
  expect(await lostIn(cluster)).toBe(0);
  await cluster.advance(24);
  expect(await lostIn(cluster)).toBe(1);

  const justOverHalf = new Set(cluster.nodes.slice(1, 27).map(({ secret }) => secret));
  link.lose = (secret) => justOverHalf.has(secret);
  await cluster.advance(100);
  expect(await lostIn(cluster)).toBe(1);
  link.lose = () => false;
  await cluster.advance(120);

  link.lose = () => true;
  await cluster.advance(150);
  expect(await lostIn(cluster)).toBe(1);
  link.lose = () => false;
  await cluster.advance(60);
  expect((await statusesIn(cluster)).filter(({ state }) => state === 'ready')).toHaveLength(51);
});

const task = { id: 'a', milliCpus: 200, memoryBytes: 2 ** 30 };
test.each([
  ['a little more CPU', [{ ...task, milliCpus: 209 }], false],
  ['over a twentieth more', [{ ...task, milliCpus: 211 }], true],
  ['less memory', [{ ...task, memoryBytes: 2 ** 29 }], true],
  ['a figure that has gone', [{ ...task, milliCpus: undefined }], true],
  ['another task', [{ ...task, id: 'b' }], true],
  ['no task', [], true],
])('whether usage has moved, with %s', (_, tasks, expected) => {
  expect(hasMoved({ host: {}, tasks: [task] }, { host: {}, tasks })).toBe(expected);
});
