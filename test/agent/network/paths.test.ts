import { generateKeyPairSync } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { expect, onTestFinished, test, vi } from 'vitest';
import { PEERS_PER_ROUND, ROUND_MS } from '../../../agent/network/mesh/pathfinder.ts';
import { type Probe, ProbeCodec, senderOf } from '../../../agent/network/mesh/probe.ts';
import { ProbeSocket } from '../../../agent/network/mesh/probe-socket.ts';
import { type MeshHost, SimMesh, type Site } from '../../support/sim/mesh.ts';
import { seededRandom } from '../../support/sim/random.ts';
import { VirtualClock } from '../../support/virtual-clock.ts';
import { recordingLog } from '../fixtures.ts';

const SITES: Site[] = ['public', 'port-keeping', 'port-randomising'];
const SEEDS = Array.from({ length: 10 }, (_, seed) => seed);
const PROMISED_MS = 30_000;

const pairsOf = (hosts: MeshHost[]) => hosts.flatMap((a, at) => hosts.slice(at + 1).map((b) => [a, b] as const));

/** Every pair talks once a second. */
async function live(mesh: SimMesh, ms: number, hosts = mesh.hosts): Promise<string[]> {
  const failures: string[] = [];
  for (let left = ms; left > 0; left -= 1000) {
    await mesh.clock.advance(1000);
    for (const [a, b] of pairsOf(hosts)) if (!mesh.talks(a, b)) failures.push(`${a.nodeId} ${b.nodeId}`);
  }
  return failures;
}

async function settled(seed: number, sites?: Site[]) {
  const random = seededRandom(seed);
  const mesh = new SimMesh(['public', 'public', ...(sites ?? [0, 0, 0, 0].map(() => SITES[random(3)]))], random);
  await live(mesh, PROMISED_MS);
  return { mesh, random };
}

async function expectBestPaths(mesh: SimMesh, hosts = mesh.hosts) {
  expect(await live(mesh, 5000, hosts)).toEqual([]);
  for (const [a, b] of pairsOf(hosts)) {
    const sites = [a.site, b.site];
    const canMeet = sites.includes('public') || !sites.includes('port-randomising');
    const isDirect = canMeet && !mesh.blocked.has(`${a.nodeId} ${b.nodeId}`);
    expect(await mesh.pathOf(a, b), `${a.nodeId} (${a.site}) to ${b.nodeId} (${b.site})`).toMatch(
      isDirect ? 'direct' : /^by/,
    );
  }
}

test.each(SEEDS)('seed %i: within 30 s of any change, each pair has the best path that there is', async (seed) => {
  const { mesh, random } = await settled(seed);
  const others = mesh.hosts.slice(2);
  const changes = [
    () => mesh.block(...pairsOf(others)[random(6)]),
    () => mesh.blocked.clear(),
    () =>
      others
        .filter(({ site }) => site !== 'public')
        .slice(0, 1 + random(2))
        .forEach(mesh.changeAddress),
    () => mesh.block(mesh.relays[0], others[random(4)]),
  ];
  await expectBestPaths(mesh);
  for (let step = 0; step < 5; step++) {
    changes[random(changes.length)]();
    await live(mesh, PROMISED_MS);
    await expectBestPaths(mesh);
  }
});

test.each([0, 1])('relayed pairs survive the loss of relay %i', async (place) => {
  const { mesh } = await settled(place, ['port-randomising', 'port-randomising', 'port-keeping']);
  const left = mesh.hosts.filter((host) => host !== mesh.relays[place]);
  for (const host of left) mesh.block(host, mesh.relays[place]);
  await live(mesh, PROMISED_MS);
  await expectBestPaths(mesh, left);
  expect(await mesh.pathOf(mesh.hosts[2], mesh.relays[place])).toBe('none');
});

test.each(SEEDS.slice(0, 5))(
  'seed %i: agents that stop and start lose no packet, even after a silence',
  async (seed) => {
    const { mesh, random } = await settled(seed);
    const stopped = mesh.hosts.filter(() => random(3) > 0);
    for (const host of stopped) mesh.stopAgent(host);
    await mesh.clock.advance(120_000);
    expect(await live(mesh, 10_000)).toEqual([]);
    for (const host of stopped) mesh.startAgent(host);
    expect(await live(mesh, 20_000)).toEqual([]);
    await expectBestPaths(mesh);
  },
);

test('lost probes break no path', async () => {
  const { mesh } = await settled(1, SITES);
  mesh.lossPercent = 20;
  expect(await live(mesh, 200_000)).toEqual([]);
});

test("a path's MTU is followed down and up, and a relayed path's fits any", async () => {
  const { mesh } = await settled(1, ['port-keeping', 'port-randomising']);
  const [relay, , home, mobile] = mesh.hosts;
  const mtuTo = (peer: MeshHost) => home.device.get(peer.publicKey)?.mtu;
  expect([mtuTo(relay), mtuTo(mobile)]).toEqual([1440, 1136]);
  for (const [pathMtu, expected] of [
    [1280, 1216],
    [1492, 1424],
    [1500, 1440],
  ]) {
    home.pathMtu = pathMtu;
    await live(mesh, 15_000);
    expect(mtuTo(relay)).toBe(expected);
  }
});

test('among 1,000 peers probing is bounded, and the one that is called gets a path within 30 s', async () => {
  const sites: Site[] = ['public', 'port-keeping', 'port-randomising', ...Array(997).fill('port-keeping')];
  const mesh = new SimMesh(sites, seededRandom(1), { relays: 1, running: 3 });
  const [, caller, called] = mesh.hosts;
  // They come last in each other's lists.
  for (const [host, { publicKey }] of [
    [caller, called],
    [called, caller],
  ]) {
    const peer = host.roster.peers.get(publicKey);
    if (peer && host.roster.peers.delete(publicKey)) host.roster.peers.set(publicKey, peer);
  }
  await mesh.clock.advance(10 * ROUND_MS);
  expect(mesh.talks(caller, called)).toBe(false);
  await live(mesh, PROMISED_MS, [caller, called]);
  expect(mesh.talks(caller, called)).toBe(true);
  expect(caller.probesSent / 20).toBeLessThan(PEERS_PER_ROUND * 8);
  expect([...caller.device.values()].filter(({ isKeptAlive }) => isKeptAlive).length).toBeLessThanOrEqual(
    PEERS_PER_ROUND + 1,
  );
});

function party(presharedKey = 'ours') {
  const { d = '', x = '' } = generateKeyPairSync('x25519').privateKey.export({ format: 'jwk' });
  const [privateKey, publicKey] = [d, x].map((key) => Buffer.from(key, 'base64url').toString('base64'));
  return { publicKey, codec: new ProbeCodec({ privateKey, publicKey }, presharedKey) };
}

test('a probe opens only whole, and only for the node that it was sealed for', () => {
  const [a, b, third, outsider] = [party(), party(), party(), party('theirs')];
  const probe: Probe = { ping: 7, at: ['203.0.113.7:4790', '[2001:db8::7]:9'], isSearching: true };
  const packet = a.codec.seal(b.publicKey, probe, 300);
  expect([packet.length, senderOf(packet), b.codec.open(packet)]).toEqual([300, a.publicKey, probe]);
  expect([third.codec.open(packet), a.codec.open(packet)]).toEqual([undefined, undefined]);
  for (let at = 0; at < packet.length; at += 3) {
    const bent = Buffer.from(packet);
    bent[at] ^= 1;
    expect([b.codec.open(bent), b.codec.open(packet.subarray(0, at))]).toEqual([undefined, undefined]);
  }
  const badges = [packet, packet.subarray(0, 40), outsider.codec.seal(third.publicKey, probe)];
  expect(badges.map((it) => third.codec.isFromCluster(it))).toEqual([true, false, false]);
});

test.each(['example.com:4790', '192.0.2.1:0', '192.0.2.1', '192.0.2.1:4790 remove', ''])(
  'a probe that tells of %j is dropped',
  (endpoint) => {
    const [a, b] = [party(), party()];
    expect(b.codec.open(a.codec.seal(b.publicKey, { ping: 1, at: [endpoint], isSearching: false }))).toBeUndefined();
  },
);

test('a relay asks about a node that joined late, ever less often, and never about an outsider', async () => {
  const [relay, known, late, outsider] = [party(), party(), party(), party('theirs')];
  const [clock, end, wire] = [new VirtualClock(), new AbortController(), createSocket('udp4')];
  onTestFinished(() => {
    end.abort();
    wire.close();
  });
  const scope = { clock, random: seededRandom(1), log: recordingLog(), signal: end.signal };
  const socket = await ProbeSocket.open(scope, relay.codec);
  const [receive, unknownNode] = [vi.fn(), vi.fn()];
  socket.listen({ knows: (key) => key === known.publicKey, receive, unknownNode });

  async function questionsAfter(ms: number, sender: typeof late) {
    await clock.advance(ms);
    // Once the known node's probe has been read, so has the one before it.
    await new Promise((heard) => {
      receive.mockImplementationOnce(heard);
      for (const { codec } of [sender, known]) {
        wire.send(codec.seal(relay.publicKey, { ping: 1, at: [], isSearching: true }), socket.port, '127.0.0.1');
      }
    });
    return unknownNode.mock.calls.length;
  }
  expect(await questionsAfter(0, outsider)).toBe(0);
  const counts = [];
  for (let probe = 0; probe < 8; probe++) counts.push(await questionsAfter(5_000, late));
  expect(counts).toEqual([1, 2, 2, 3, 3, 3, 3, 4]);
});
