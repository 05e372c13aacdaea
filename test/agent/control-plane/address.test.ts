import { expect, test } from 'vitest';
import { addressFinder, type HostRoutes, outwardAddresses } from '../../../agent/control-plane/address.ts';
import { VirtualClock } from '../../support/virtual-clock.ts';

const SERVER = new URL('https://cluster.test');
const [STORAGE, UPLINK, UPLINK_6] = ['10.9.0.2', '10.0.0.2', 'fd00::2'];
const unreachable = () => Promise.reject(new Error('unreachable'));

/** A host with two links, whose first leads nowhere, and a server that has addresses of both kinds. */
function setUp(differences: Partial<HostRoutes> = {}) {
  const clock = new VirtualClock();
  const routes: HostRoutes = {
    resolve: async () => ['2001:db8::1', '198.51.100.1'],
    sourceTo: async (address) => (address.includes(':') ? UPLINK_6 : UPLINK),
    ownAddresses: () => [UPLINK_6, STORAGE, UPLINK],
    ...differences,
  };
  const find = addressFinder(routes, clock);
  return { clock, routes, address: () => find(SERVER) };
}

test('is the IPv4 address that routes to the server, and IPv6 only where that is the one way', async () => {
  expect(await setUp().address()).toBe(UPLINK);
  const sourceTo = async (address: string) => (address.includes(':') ? UPLINK_6 : unreachable());
  expect(await setUp({ sourceTo }).address()).toBe(UPLINK_6);
});

test('stays the same through an outage of DNS and routes, and changes when the host loses it', async () => {
  const { routes, address } = setUp();
  const online = { ...routes };
  await address();
  Object.assign(routes, { resolve: unreachable, sourceTo: unreachable });
  expect(await address()).toBe(UPLINK);
  Object.assign(routes, online, { sourceTo: async () => '10.0.0.3', ownAddresses: () => [STORAGE, '10.0.0.3'] });
  expect(await address()).toBe('10.0.0.3');
});

test("is the default route's on a host that starts while its resolver is silent", async () => {
  const { clock, address } = setUp({ resolve: () => new Promise(() => {}) });
  const found = address();
  await clock.advance(3000);
  expect(await found).toBe(UPLINK);
});

test("is the host's first IPv4 address when the server is on loopback", async () => {
  const { address } = setUp({ resolve: async () => ['127.0.0.1'], sourceTo: async () => '127.0.0.1' });
  expect(await address()).toBe(STORAGE);
});

test("follows a new lease, though WireGuard's device still has the old address", async () => {
  const at = (address: string) => [
    { address, family: 'IPv4' as const, internal: false, netmask: '', mac: '', cidr: null },
  ];
  let leased = UPLINK;
  const { address } = setUp({
    sourceTo: async () => leased,
    ownAddresses: () => outwardAddresses({ eth0: at(leased), 'sl-wg01234567': at(UPLINK) }),
  });
  expect(await address()).toBe(UPLINK);
  leased = '10.0.0.9';
  expect(await address()).toBe(leased);
});
