import { describe, expect, test } from 'vitest';
import type { Route } from '../../cli/client/cluster.ts';
import { forecast } from '../../cli/move/forecast.ts';
import { orderOfLeaving } from '../../cli/move/order.ts';
import { checkImported, mustBeImported, objectionsTo } from '../../cli/move/readiness.ts';
import { tiesFor } from '../../cli/move/ties.ts';
import type { Item, Verdict } from '../../core/protocol/imports.ts';
import { node, service, snapshot, tasks, withVolume } from '../support/swarm-snapshots.ts';

/** A name that ends in `!` is a node that is down. */
const nodes = (names: string) =>
  names.split(' ').map((name) => node(name.replace('!', ''), { isUp: !name.endsWith('!') }));
const ids = (names: string) => names.split(' ').map((name) => `id-${name}`);

describe('the order, through m1', () => {
  const order = (all: string, leaving: string) =>
    orderOfLeaving(snapshot({ nodes: nodes(all) }), ids(leaving)).map(({ node, as }) => `${node.ID.slice(3)} ${as}`);

  test.each([
    ['m1 m2 m3 w1 w2', 'm1 m3 w2 m2 w1', ['w2 worker', 'w1 worker', 'm3 manager', 'm2 manager', 'm1 last manager']],
    ['m1 m2 m3! w1', 'w1', ['w1 worker']],
    ['m1 m2 m3!', 'm2 m3', ['m3 manager', 'm2 manager']],
    ['m1 w1!', 'm1', ['m1 last manager']],
  ])('of %s, %s can leave', (all, leaving, expected) => expect(order(all, leaving)).toEqual(expected));

  test('a worker that has just left, and still looks ready, does not hold the last manager', () => {
    const [m1, w1] = nodes('m1 w1');
    w1.Spec.Availability = 'drain';
    expect(orderOfLeaving(snapshot({ nodes: [m1, w1] }), ids('m1'))).toEqual([{ node: m1, as: 'last manager' }]);
  });

  test.each([
    ['m1 m2 m3!', 'm2', /Without m2 the Swarm would lose its quorum, since it cannot reach m3/],
    ['m1 m2 m3 m4 m5!', 'm2 m3 m4', /Without m4/],
    ['m1 w1', 'm1', /still has w1. Name those hosts too\.$/],
    ['m1 m2', 'm1', /a manager that stays/],
  ])('of %s, %s cannot', (all, leaving, why) => expect(() => order(all, leaving)).toThrow(why));
});

const swarm = snapshot({
  nodes: nodes('m1 w1 w2'),
  services: [
    service('db', { container: withVolume('rows') }),
    service('ring', { container: withVolume('ring') }),
    service('logs', { container: withVolume('logs'), Mode: { Global: {} } }),
    service('web'),
    service('proxy', { template: { Placement: { Constraints: ['node.role==manager'] } } }),
    service('idle'),
  ],
  tasks: [
    ...[tasks('db', ['w1']), tasks('ring', ['w1', 'w1', 'w2']), tasks('logs', ['m1', 'w1', 'w2'])],
    ...[tasks('web', ['w2']), tasks('proxy', ['m1'])],
  ].flat(),
});
const leaving = (names: string) => orderOfLeaving(swarm, ids(names));

test('a drain leaves no host that could take a task with data', () => {
  expect(tiesFor(swarm, 'id-w1').map(({ service, placement }) => [service.Spec.Name, placement])).toEqual([
    ['db', { Constraints: ['node.hostname==w1'] }],
    ['ring', { Constraints: ['node.hostname!=m1'], MaxReplicas: 1 }],
  ]);
  expect(tiesFor(swarm, 'id-m1')).toEqual([]);
});

test('the forecast says what is down and what is split, and for how long', () => {
  const text = forecast(swarm, leaving('w1'));
  expect(text).toMatch(/^db +down for about 30 s, while w1 moves$/m);
  expect(text).toMatch(/^ring +split until you move w2, and down on each host/m);
  expect(text).toMatch(/^web +split, with all its replicas in each cluster, until you move m1, w2$/m);
  expect(text).toMatch(/^proxy +stays in Swarm/m);
  expect(text).not.toMatch(/idle|the Swarm ends/);
  expect(forecast(swarm, leaving('m1 w1 w2'))).toMatch(/^web +split.* for about 90 s$.*the Swarm ends/ms);
});

test('what is on the hosts must be imported, and everything before the Swarm ends', () => {
  const names = (hosts: string) => mustBeImported(swarm, leaving(hosts)).map(({ Name }) => Name);
  expect(names('w1')).toEqual(['w1', 'db', 'logs', 'ring']);
  expect(names('m1 w1 w2')).toContain('idle');
});

test('a task that has moved in Swarm since the import stops the move', () => {
  const [, db] = mustBeImported(swarm, leaving('w1'));
  const pinnedTo = (Hostname: string) =>
    objectionsTo(swarm, db, { State: 'imported', Warnings: [], Pins: { Homes: [{ Slot: 1, Node: '', Hostname }] } });
  expect(pinnedTo('w1')).toEqual([]);
  expect(pinnedTo('w2')).toEqual([expect.stringContaining('starling pin add db w1 --slot 1')]);
});

test('so does one that has moved to a host that stays, since it would run in both clusters', async () => {
  const Pins = { Homes: [{ Slot: 1, Node: 'w'.repeat(25), Hostname: 'w2' }] };
  const ask = async ({ body }: Route, reply: typeof Verdict) =>
    reply.parse({ State: 'imported', Pins: (body as Item).Name === 'db' ? Pins : undefined });
  await expect(checkImported(ask, swarm, leaving('w2'))).rejects.toThrow('Swarm runs db on w1, where it is not pinned');
});

test('the forecast says that a service with a shared volume is held', () => {
  const Mounts = [{ Type: 'volume', Source: 'rows', VolumeOptions: { DriverConfig: { Name: 'rexray/ebs' } } }];
  const shared = { ...swarm, services: [service('db', { container: { Mounts } })] };
  expect(forecast(shared, leaving('w1'))).toMatch(/^db +has a shared volume.*starling pin lift/m);
});
