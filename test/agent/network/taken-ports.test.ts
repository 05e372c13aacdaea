import { expect, test } from 'vitest';
import { staleFlows } from '../../../agent/network/host/flows.ts';
import { Listeners, parseListeners, worthReporting } from '../../../agent/network/host/listeners.ts';
import { planNetworks } from '../../../agent/network/host/plan.ts';
import { ruleset } from '../../../agent/network/host/ruleset.ts';
import type { TakenPort } from '../../../core/engine/node.ts';
import { serviceOf, viewOf } from '../../support/network-views.ts';

const listing = (...locals: string[]) => locals.map((local) => `tcp LISTEN 0   511   ${local}   *:*`).join('\n');
const udp = (published: number) => ({ protocol: 'udp' as const, published, target: 53 });

function plan(taken: TakenPort[], backends = ['10.3.1.1']) {
  const views = [viewOf('ingress', 3, { ingress: true, services: [serviceOf('dns', backends, { ports: [udp(53)] })] })];
  return planNetworks({ views, tasks: [], presharedKey: undefined }, { address: '192.0.2.1', mtu: 1500 }, taken);
}

test.each([
  [['0.0.0.0:22'], [{ Port: '22/tcp' }]],
  [['*:22'], [{ Port: '22/tcp' }]],
  [['0.0.0.0%eth0:22', '192.0.2.1:22'], [{ Port: '22/tcp' }]],
  [['192.0.2.1:22', '[::ffff:127.0.0.1]:22'], [{ Port: '22/tcp', Addresses: ['127.0.0.1', '192.0.2.1'] }]],
  [['[::]:22', '[::1]:22', '[fe80::1]%eth0:22'], [{ Port: '22/tcp', Addresses: [], ipv6: ['::', '::1', 'fe80::1'] }]],
  [['127.0.0.53%lo:53'], []],
])('listeners at %j take %j', async (locals, taken) => {
  const listeners = new Listeners({ now: () => 0 }, async () => parseListeners(listing(...locals)));
  expect(await listeners.look()).toEqual(taken);
});

test('a program keeps its port over a restart, and loses it when it stays away', async () => {
  let [now, locals] = [0, ['*:22']];
  const listeners = new Listeners({ now: () => now }, async () => parseListeners(listing(...locals)));
  await listeners.look();
  [now, locals] = [6_000, []];
  expect(await listeners.look()).toEqual([{ Port: '22/tcp' }]);
  now = 8_000;
  expect(await listeners.look()).toEqual([]);
});

test("a report puts the clashes first, is bounded, and leaves out clients' ports", () => {
  const many = Array.from({ length: 100 }, (_, at) => ({ Port: `${at + 1}/tcp` }));
  const high = [{ Port: '40000/udp' }, { Port: '51820/udp' }];
  expect(worthReporting([...many, ...high], [udp(51820)])).toEqual([high[1], ...many.slice(0, 63)]);
  expect(worthReporting([...high, { Port: '22/tcp', Addresses: [], ipv6: ['::'] }], [])).toEqual([
    { Port: '22/tcp', Addresses: [] },
  ]);
});

test.each([[['10.3.1.1']], [[]]])('with the backends %j, no rule takes or refuses a taken port', (backends) => {
  const rules = (taken: TakenPort[]) =>
    ruleset(plan(taken, backends), undefined, 0)
      .split('\n')
      .filter((rule) => rule.includes('udp dport 53 '));
  expect(rules([])).not.toEqual([]);
  expect(rules([{ Port: '53/tcp' }])).toEqual(rules([]));
  expect(rules([{ Port: '53/udp' }])).toEqual([]);
  expect(rules([{ Port: '53/udp', Addresses: ['192.0.2.1'] }])).toEqual(
    rules([]).map((rule) => rule.replace('type local', 'type local ip daddr != 192.0.2.1')),
  );
});

test.each([[undefined], [['192.0.2.1']]])('UDP flows pass to a program that takes the port at %j', (Addresses) => {
  const flow = (answerer: string, answersTo: string) =>
    `udp 17 29 src=192.0.2.7 dst=192.0.2.1 sport=9 dport=53 src=${answerer} dst=${answersTo} sport=53 dport=9`;
  const dump = [flow('10.3.1.1', '10.3.0.2'), flow('192.0.2.1', '192.0.2.7')].join('\n');
  expect(staleFlows(dump, plan([{ Port: '53/udp', Addresses }]), ['192.0.2.1'])).toEqual([
    '--orig-dst 192.0.2.1 --dport 53 --reply-src 10.3.1.1',
  ]);
});
