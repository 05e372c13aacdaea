import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { createOptions } from '../../../agent/docker/create-options.ts';
import { ENVIRONMENT } from '../../../agent/network/host/commands.ts';
import { deviceChanges, type Link } from '../../../agent/network/host/devices.ts';
import { dropStaleFlows, staleFlows } from '../../../agent/network/host/flows.ts';
import { planNetworks } from '../../../agent/network/host/plan.ts';
import { ruleset } from '../../../agent/network/host/ruleset.ts';
import { macOf } from '../../../agent/network/names.ts';
import type { NetworkView } from '../../../core/protocol/networks.ts';
import { serviceOf, viewOf } from '../../support/network-views.ts';
import { idOf, NODE_ID, recordingLog, specOf } from '../fixtures.ts';

const RESOLVERS = { ports: { tcp: 40001, udp: 40002, engine: 40003 }, upstream: [], diverted: [] };
const web = serviceOf('web', ['10.1.1.1', '10.1.1.2'], { virtualIp: '10.1.0.9' });

function plan(view: NetworkView, mtu = 1500, own: string[] = []) {
  const tasks = own.map((address) => ({ addresses: [{ networkId: view.id, address }], hasOwnResolvers: false }));
  return planNetworks({ views: [view], tasks, presharedKey: undefined }, { address: '192.0.2.1', mtu })[0];
}

test.each([
  [{}, 1500, 1450],
  [{}, 9001, 1450],
  [{}, 1460, 1410],
  [{ encrypted: true }, 1500, 1390],
  [{ mtu: 9000 }, 9001, 8950],
])('%o on a link of %i has an MTU of %i', (fields, link, expected) => {
  expect(plan(viewOf('net', 1, fields), link).mtu).toBe(expected);
});

test('a peer that cannot be used is skipped, and the rest are kept', () => {
  const publicKey = Buffer.alloc(32, 1).toString('base64');
  const peer = { ...viewOf('net', 1).peers[0], publicKey };
  const peers = [
    { ...peer, address: '2001:db8::1' },
    { ...peer, address: '192.0.2.3', publicKey: `${publicKey}\n[Peer]` },
    { ...peer, address: '192.0.2.4', publicKey: undefined },
    peer,
  ];
  expect(plan(viewOf('net', 1, { encrypted: true, peers })).peers).toMatchObject([{ address: '192.0.2.2' }]);
});

test("an operator's names have no part in the rules", () => {
  const rulesWith = (name: string) => {
    const view = viewOf(name, 1, { attachable: true, services: [{ ...web, name, aliases: [name] }] });
    return ruleset([plan(view)], RESOLVERS, 0);
  };
  expect(rulesWith('"; flush ruleset #')).toBe(rulesWith('plain'));
});

test('each reload can begin the round with another backend', () => {
  const network = plan(viewOf('net', 1, { services: [web] }));
  const first = (turn: number) => /mod 2 0 dnat to ([\d.]+)/.exec(ruleset([network], RESOLVERS, turn))?.[1];
  expect([first(0), first(1)]).toEqual(['10.1.1.1', '10.1.1.2']);
});

test('small services add no set or map to the rules, however many they are', () => {
  const setsAmong = (length: number) => {
    const services = Array.from({ length }, (_, at) => {
      const ports = [{ protocol: 'tcp' as const, published: 8000 + at, target: 80 }];
      return serviceOf(
        `s${at}`,
        [1, 2, 3].map((host) => `10.3.${at + 1}.${host}`),
        { ports },
      );
    });
    const rules = ruleset([plan(viewOf('ingress', 3, { ingress: true, services }))], RESOLVERS, 0);
    expect(rules.match(/dnat to 10\.3\./g)).toHaveLength(2 * 3 * length);
    return rules.match(/{/g).length;
  };
  expect(setsAmong(200)).toBe(setsAmong(2));
});

test('a packet that meets a reload, and finds every set empty, is still balanced and translated', () => {
  const ports = [{ protocol: 'tcp' as const, published: 8080, target: 80 }];
  const five = (subnet: number) => [1, 2, 3, 4, 5].map((host) => `10.${subnet}.1.${host}`);
  const networks = [
    {
      ...plan(viewOf('net', 1, { services: [{ ...web, endpoints: serviceOf('web', five(1)).endpoints }] })),
      engineRange: '10.1.2.0/28',
    },
    plan(viewOf('ingress', 3, { ingress: true, services: [serviceOf('web', five(3), { ports })] })),
  ];
  const rules = ruleset(networks, { ...RESOLVERS, upstream: ['192.0.2.53', '192.0.2.54'] }, 0).split('\n');
  const translating = rules.filter((rule) => /[sd]nat to/.test(rule));
  const withSets = translating.filter((rule) => rule.includes('{'));
  expect(withSets).toHaveLength(3);
  for (const rule of withSets) {
    expect(translating[translating.indexOf(rule) + 1]).toBe(rule.replace(/numgen.* 0 : ([\d.]+),.*}/, '$1'));
  }
});

test('devices that are as planned are left alone, and only what is stale is forgotten', () => {
  const link = { mtu: 1450, flags: ['UP'], addr_info: [] };
  const held = [
    { local: '10.1.0.2', prefixlen: 16 },
    { local: '10.1.0.9', prefixlen: 32 },
  ];
  const links: Link[] = [
    { ...link, ifname: 'sl-br1', address: macOf('10.1.0.2'), addr_info: held },
    { ...link, ifname: 'sl-vx1', master: 'sl-br1', linkinfo: { info_data: { local: '192.0.2.1' } } },
    { ...link, ifname: 'veth9', master: 'docker0' },
  ];
  const view = viewOf('net', 1, { services: [web] });
  view.peers.push({ nodeId: idOf('third'), address: '192.0.2.3', overlayAddress: '10.1.0.4' });
  const network = plan(view, 1500, ['10.1.5.5']);
  const entry = (mac: string, dst?: string) => ({ mac, dst, ifname: 'sl-vx1' });
  const everyone = (dst: string) => entry('00:00:00:00:00:00', dst);
  const sound = [everyone('192.0.2.2'), everyone('192.0.2.3'), entry(macOf('10.1.1.1'), '192.0.2.2')];
  expect(Object.values(deviceChanges(network, links, sound)).flat()).toEqual([]);

  const stale = [everyone('192.0.2.9'), entry(macOf('10.1.1.2'), '192.0.2.3'), entry(macOf('10.1.5.5'))];
  expect(deviceChanges(network, links, [...sound, ...stale]).tidying).toEqual([
    'fdb delete 00:00:00:00:00:00 dev sl-vx1 dst 192.0.2.9 self',
    'fdb delete 02:42:0a:01:01:02 dev sl-vx1 dst 192.0.2.3 self',
    'fdb delete 02:42:0a:01:05:05 dev sl-vx1 master',
  ]);

  // A container's port may go at any moment, so it is in no batch whose failure fails the network.
  const changes = deviceChanges(network, [...links, { ...link, ifname: 'veth1', master: 'sl-br1' }], sound);
  expect(changes).toEqual({ links: [], forwarding: [], opening: [], tidying: ['link set dev veth1 hairpin on'] });

  // The link has become narrower, or the node has changed to IPv6.
  const narrower = plan(view, 1480);
  expect(deviceChanges(narrower, links, sound).links).toEqual(['link set sl-vx1 mtu 1430 master sl-br1']);
  expect(deviceChanges(narrower, [...links, { ...link, ifname: 'veth1', master: 'sl-br1' }], sound).links).toEqual([]);
});

test("stale UDP flows are found, and nobody else's", () => {
  const ports = [{ protocol: 'udp' as const, published: 53, target: 53 }];
  const networks = [
    plan(viewOf('net', 1, { services: [web] })),
    plan(viewOf('ingress', 3, { ingress: true, services: [serviceOf('dns', ['10.3.1.1'], { ports })] })),
  ];
  const flow = (to: string, port: number, answerer: string, answersTo: string, answerPort = port) =>
    `udp 17 29 src=10.1.5.5 dst=${to} sport=9 dport=${port} [UNREPLIED] ` +
    `src=${answerer} dst=${answersTo} sport=${answerPort} dport=9 mark=0 use=1`;
  const dump = [
    flow('10.1.0.9', 80, '10.1.1.1', '10.1.0.2'),
    flow('10.1.0.9', 80, '10.1.1.7', '10.1.0.2'),
    flow('192.0.2.1', 53, '10.3.1.1', '10.3.0.2'),
    flow('192.0.2.1', 53, '192.0.2.1', '10.1.5.5'),
    flow('192.0.2.1', 99, '10.3.1.1', '10.3.0.2'),
    flow('10.1.0.2', 53, '10.1.0.2', '10.1.5.5', 40002),
    flow('198.51.100.1', 53, '198.51.100.1', '192.0.2.1'),
    flow('192.0.2.1', 514, '172.17.0.2', '10.1.5.5'),
  ];
  expect(staleFlows(dump.join('\n'), networks, ['192.0.2.1', '10.1.0.2'])).toEqual([
    '--orig-dst 10.1.0.9 --dport 80 --reply-src 10.1.1.7',
    '--orig-dst 192.0.2.1 --dport 53 --reply-src 192.0.2.1',
    '--orig-dst 192.0.2.1 --dport 99 --reply-src 10.3.1.1',
  ]);
});

test('a conntrack that fails is a warning, and fails no network', async () => {
  const [dir, { PATH }] = [await mkdtemp(join(tmpdir(), 'starling-path-')), ENVIRONMENT];
  onTestFinished(async () => {
    ENVIRONMENT.PATH = PATH;
    await rm(dir, { recursive: true });
  });
  await writeFile(join(dir, 'conntrack'), '#!/bin/sh\necho no module >&2; exit 1', { mode: 0o755 });
  ENVIRONMENT.PATH = dir;
  const warn = vi.fn();
  await dropStaleFlows({ ...recordingLog(), warn }, [], []);
  expect(warn).toHaveBeenCalledWith({ reason: 'conntrack: no module' }, expect.any(String));
});

test("a container gets its MAC on engines that take one, and the service's resolvers after the agent's", () => {
  const spec = specOf({ ContainerSpec: { Image: 'web:1', DNSConfig: { Nameservers: ['192.0.2.53'] } } });
  const attachments = [{ network: 'net', address: '10.1.5.5', mac: macOf('10.1.5.5'), resolver: '10.1.0.2' }];
  const options = (api: number) =>
    createOptions({ id: idOf('a'), nodeId: NODE_ID, genericResources: [], spec, attachments }, api, []);
  const IPAMConfig = { IPv4Address: '10.1.5.5' };
  expect(options(41).HostConfig).toMatchObject({ NetworkMode: 'net', Dns: ['10.1.0.2', '192.0.2.53'] });
  expect([options(41).NetworkingConfig, options(48).NetworkingConfig]).toEqual([
    { EndpointsConfig: { net: { IPAMConfig } } },
    { EndpointsConfig: { net: { IPAMConfig, MacAddress: '02:42:0a:01:05:05' } } },
  ]);
});
