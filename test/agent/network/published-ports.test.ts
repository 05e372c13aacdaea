import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';
import { networkInterfaces } from 'node:os';
import { text } from 'node:stream/consumers';
import { describe, expect, onTestFinished, test } from 'vitest';
import { staleFlows } from '../../../agent/network/host/flows.ts';
import { portsToProxy } from '../../../agent/network/host/ipv6-ports.ts';
import type { HeldPort } from '../../../agent/network/host/listeners.ts';
import { type NetworkPlan, planNetworks } from '../../../agent/network/host/plan.ts';
import { ruleset } from '../../../agent/network/host/ruleset.ts';
import { PROXY_ADDRESS } from '../../../agent/network/ipv6/contract.ts';
import { forwardTcp } from '../../../agent/network/ipv6/forwarders.ts';
import { PortProxy } from '../../../agent/network/ipv6/proxy-process.ts';
import type { NetworkView } from '../../../core/protocol/networks.ts';
import { serviceOf, viewOf } from '../../support/network-views.ts';

const PORTS = [{ protocol: 'udp' as const, published: 53, target: 53 }];

/** A service with a task at 10.3.1.1 on this node, which is on the other networks too, and one on the peer. */
function plan(ports: object, others: NetworkView[] = [], address = '192.0.2.1', held: HeldPort[] = []) {
  const services = [serviceOf('dns', ['10.3.1.1', '10.3.2.1'], ports)];
  const views = [viewOf('ingress', 3, { ingress: true, services }), ...others];
  const addresses = views.map(({ id, vni }) => ({ networkId: id, address: `10.${vni}.1.1` }));
  const tasks = [{ addresses, hasOwnResolvers: false }];
  return planNetworks({ views, tasks, presharedKey: undefined }, { address, mtu: 1500 }, held);
}

const flow = (from: string, to: string, answerer: string, answersTo: string, port = 53) =>
  `udp 17 29 src=${from} dst=${to} sport=9 dport=53 src=${answerer} dst=${answersTo} sport=${port} dport=9`;

test.each([
  ['no other network', [], '10.3.1.1'],
  ['one that sorts first', [viewOf('back', 4)], '10.4.1.1'],
  ['one that sorts last', [viewOf('web', 4)], '10.3.1.1'],
  ['an internal one', [viewOf('back', 4, { internal: true })], '10.3.1.1'],
  [
    'an attachable one, which has its own name',
    [viewOf('back', 4), viewOf('public', 5, { attachable: true })],
    '10.5.1.1',
  ],
])("with %s, a local port leads to the address on the task's default route", (_, others, direct) => {
  expect(plan({ localPorts: PORTS }, others)[0].ports).toMatchObject([{ backends: ['10.3.1.1'], direct: [direct] }]);
});

test('UDP flows choose again when the label changes, or a local port goes', () => {
  const others = [viewOf('back', 4)];
  const [local, everywhere] = [plan({ localPorts: PORTS }, others), plan({ ports: PORTS }, others)];
  const kept = flow('192.0.2.7', '192.0.2.1', '10.4.1.1', '192.0.2.7');
  const hidden = flow('192.0.2.7', '192.0.2.1', '10.3.1.1', '10.3.0.2');
  const own = flow('192.0.2.1', '192.0.2.1', '10.3.1.1', '10.3.0.2');
  const stale = (now: NetworkPlan[]) =>
    [kept, hidden, own].map((it) => staleFlows(it, now, ['192.0.2.1'], local).length);
  expect([stale(local), stale(everywhere), stale(plan({}, others))]).toEqual([
    [0, 1, 0],
    [1, 0, 0],
    [1, 1, 1],
  ]);
});

test('IPv6 flows follow the proxy, and others are left alone', () => {
  const [ingress] = plan({ ports: PORTS });
  const proxied = [{ ...ingress, ports: [{ ...ingress.ports[0], proxyPort: 4000 }] }];
  const [client, host] = ['2001:db8::7', '2001:db8::1'];
  const flows = [
    flow(client, host, PROXY_ADDRESS, client, 4000),
    flow(client, host, PROXY_ADDRESS, client, 3000),
    flow(client, host, host, client),
    flow(host, client, client, host),
  ];
  const stale = (now: NetworkPlan[]) => flows.map((it) => staleFlows(it, now, [host]).length);
  expect([stale(proxied), stale([ingress])]).toEqual([
    [0, 1, 1, 0],
    [1, 1, 0, 0],
  ]);
});

test('a node on IPv6 sends no connection to a node on IPv4, and closes its tunnel to strangers', () => {
  const services = [serviceOf('web', ['10.4.2.1'], { virtualIp: '10.4.0.9' })];
  const peers = [
    { ...viewOf('back', 4).peers[0], nodeId: 'other', address: '2001:db8::2' },
    ...viewOf('back', 4).peers,
  ];
  const [, back] = plan({}, [viewOf('back', 4, { services, peers })], '2001:db8::1');
  expect(back).toMatchObject({ mtu: 1430, peers: [{ address: '2001:db8::2' }], virtualIps: [{ backends: [] }] });
  expect(ruleset([back], undefined, 0)).toContain('ip6 saddr != { 2001:db8::2 } drop');
  expect(ruleset(plan({ ports: PORTS }), undefined, 0)).not.toContain('ip6');
});

describe('on IPv6', () => {
  const link = (ifname: string, addresses: Record<string, string>) => {
    const addr_info = Object.entries(addresses).map(([local, scope]) => ({ local, scope }));
    return { ifname, mtu: 1500, flags: [], addr_info };
  };
  const lo = link('lo', { '::1': 'host', [PROXY_ADDRESS]: 'global' });
  const ingressWith = (...held: HeldPort[]) => plan({ ports: PORTS }, [], '192.0.2.1', held)[0];
  const rulesOf = (ingress: NetworkPlan) =>
    ruleset([{ ...ingress, ports: [{ ...ingress.ports[0], proxyPort: 4000 }] }], undefined, 0).split('\n');

  test('a proxy runs only where another host could call it', () => {
    const [four, six] = [{ '192.0.2.1': 'global', 'fe80::1': 'link' }, { '2001:db8::1': 'global' }];
    expect(portsToProxy(ingressWith(), [lo, link('eth0', four)])).toEqual([]);
    expect(portsToProxy(ingressWith(), [lo, link('eth0', six)])).toEqual(['53/udp']);
    const taken = ingressWith({ Port: '53/udp', Addresses: [], ipv6: ['::'] });
    expect(portsToProxy(taken, [lo, link('eth0', six)])).toEqual([]);
  });

  test('a service cannot take the clients of `localhost` from a program on 127.0.0.1', () => {
    const diverting = (...held: HeldPort[]) =>
      rulesOf(ingressWith(...held)).find((rule) => rule.includes('rule ip6 starling balance_local6'));
    expect(diverting({ Port: '53/udp', Addresses: ['127.0.0.1'] })).toContain('ip6 daddr != ::1 dnat');
    expect(diverting({ Port: '53/udp', Addresses: ['192.0.2.1'] })).toContain('type local dnat');
  });

  test('nothing from an overlay is sent to the proxy', () => {
    expect(rulesOf(ingressWith()).find((rule) => rule.includes('rule ip6 starling balance6'))).toMatch(
      /"sl-br\*" accept$/,
    );
  });
});

const hasIpv6 = Object.values(networkInterfaces()).some((all) => all?.some(({ address }) => address === '::1'));

describe.runIf(hasIpv6)('the IPv6 proxy', () => {
  async function proxied(key: string) {
    const proxy = new PortProxy('::1');
    onTestFinished(async () => void (await proxy.obey({ via: '127.0.0.1', ports: [] })));
    const order = { via: '127.0.0.1', ports: [key] };
    const ports = await proxy.obey(order);
    expect(await proxy.obey(order)).toEqual(ports);
    return ports[key];
  }

  test('passes on the end of a request, and a reset', async () => {
    const server = createServer({ allowHalfOpen: true }, (socket) => {
      socket.once('data', (said) =>
        String(said) === 'fail' ? socket.resetAndDestroy() : socket.on('end', () => socket.end('late')),
      );
    });
    onTestFinished(() => void server.close());
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const port = await proxied(`${(server.address() as AddressInfo).port}/tcp`);
    expect(await text(connect(port, '::1').end('hello'))).toBe('late');
    const failing = connect(port, '::1', () => failing.write('fail'));
    await expect(text(failing)).rejects.toThrow('ECONNRESET');
  });

  test('turns a client away past its limit, and keeps the others', async () => {
    const server = createServer((socket) => socket.pipe(socket));
    onTestFinished(() => void server.close());
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const forwarder = await forwardTcp('::1', { host: '127.0.0.1', port: (server.address() as AddressInfo).port }, 1);
    onTestFinished(forwarder.close);
    const first = connect(forwarder.port, '::1');
    await once(server, 'connection');
    expect(await text(connect(forwarder.port, '::1'))).toBe('');
    expect(await text(first.end('hello'))).toBe('hello');
  });

  test('gives each UDP client its own replies', async () => {
    const server = createSocket('udp4', (said, from) => server.send(`${said}!`, from.port, from.address));
    onTestFinished(() => void server.close());
    await once(server.bind(0, '127.0.0.1'), 'listening');
    const port = await proxied(`${server.address().port}/udp`);
    const replies = ['a', 'b'].map(async (word) => {
      const client = createSocket('udp6');
      onTestFinished(() => void client.close());
      client.send(word, port, '::1');
      return String((await once(client, 'message'))[0]);
    });
    expect(await Promise.all(replies)).toEqual(['a!', 'b!']);
  });
});
