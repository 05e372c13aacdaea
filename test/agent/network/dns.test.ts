import { createSocket } from 'node:dgram';
import { Resolver } from 'node:dns/promises';
import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { type AddressInfo, connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import dns from 'dns-packet';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { answer } from '../../../agent/network/dns/answers.ts';
import { framed, onMessages } from '../../../agent/network/dns/framing.ts';
import { DnsServer } from '../../../agent/network/dns/server.ts';
import { bindSockets, portsOf, SOCKET_NAMES } from '../../../agent/network/dns/sockets.ts';
import { hostResolvers, type Upstream } from '../../../agent/network/dns/upstream.ts';
import { Zones } from '../../../agent/network/dns/zones.ts';
import { systemClock } from '../../../core/util/clock.ts';
import { serviceOf, viewOf } from '../../support/network-views.ts';
import { recordingLog, seededRandom } from '../fixtures.ts';

const MANY = Array.from({ length: 200 }, (_, at) => `10.1.2.${at}`);
const front = viewOf('Front', 1, {
  lease: { revision: 'r1', address: '10.1.0.2', blocks: [], engineRange: '10.1.9.0/28' },
  services: [
    serviceOf('many', MANY),
    serviceOf('Shop_Web', ['10.1.1.1', '10.1.1.2'], { virtualIp: '10.1.0.9', aliases: ['web'] }),
    serviceOf('idle', []),
  ],
});
const back = viewOf('back', 2, { internal: true, services: [serviceOf('db', ['10.2.1.1'])] });
const ingress = viewOf('ingress', 3, { ingress: true, services: [serviceOf('other', ['10.3.1.1'])] });
const task = (addresses: string[], hasOwnResolvers = false) => ({
  addresses: addresses.map((address) => ({
    address,
    networkId: [front, back, ingress][+address.split('.')[1] - 1].id,
  })),
  hasOwnResolvers,
});
const [ON_FRONT, ON_BACK, ON_BOTH, OWN_DNS, PLAIN] = ['10.1.5.1', '10.2.5.2', '10.2.5.3', '10.1.5.4', '10.1.9.5'];
const networks = {
  views: [front, back, ingress],
  tasks: [
    task([ON_FRONT, '10.3.5.1']),
    task([ON_BACK]),
    task([ON_BOTH, '10.1.5.3']),
    task([OWN_DNS], true),
    { addresses: [{ address: '127.0.0.1', networkId: front.id }], hasOwnResolvers: false },
  ],
};
const zones = new Zones(networks);

const query = (name: string, type = 'A', more: object = {}) =>
  dns.encode({ type: 'query', id: 7, questions: [{ name, type: type as 'A' }], ...more });

function ask(from: string, message: Buffer, transport: 'udp' | 'tcp' = 'udp') {
  const asker = zones.askerAt(from);
  const verdict = asker && answer(message, asker, transport, () => 0);
  if (verdict === undefined || !('reply' in verdict)) return verdict && 'forwarded';
  const { rcode, answers, flag_tc } = dns.decode(verdict.reply) as dns.DecodedPacket & { rcode: string };
  if (rcode !== 'NOERROR') return rcode;
  return [...(answers ?? []).map((record) => 'data' in record && record.data), ...(flag_tc ? ['truncated'] : [])];
}

const SECOND_TASK = front.services[1].endpoints[1].taskId;

test.each([
  [ON_FRONT, 'sHOP_wEB', 'A', ['10.1.0.9']],
  [ON_FRONT, 'web.front', 'A', ['10.1.0.9']],
  [ON_FRONT, 'tasks.web', 'A', ['10.1.1.1', '10.1.1.2']],
  [ON_FRONT, `shop_web.2.${SECOND_TASK}`, 'A', ['10.1.1.2']],
  [ON_FRONT, 'web', 'AAAA', []],
  [ON_FRONT, 'idle', 'A', 'NXDOMAIN'],
  [ON_FRONT, '9.0.1.10.in-addr.arpa', 'PTR', ['Shop_Web.Front']],
  [ON_FRONT, '9.9.1.10.in-addr.arpa', 'PTR', 'NXDOMAIN'],
  [ON_FRONT, '1.1.2.10.in-addr.arpa', 'PTR', 'forwarded'],
  [ON_FRONT, 'db', 'A', 'forwarded'],
  [ON_FRONT, 'other', 'A', 'forwarded'],
  [ON_BACK, 'db', 'A', ['10.2.1.1']],
  [ON_BACK, 'web', 'A', 'REFUSED'],
  [ON_BACK, 'example.test', 'A', 'REFUSED'],
  [ON_BOTH, 'web', 'A', ['10.1.0.9']],
  [ON_BOTH, 'example.test', 'A', 'forwarded'],
  [OWN_DNS, 'web', 'A', ['10.1.0.9']],
  [OWN_DNS, 'example.test', 'A', 'REFUSED'],
  [PLAIN, 'web', 'A', ['10.1.0.9']],
  ['10.1.1.1', 'web', 'A', undefined],
])('%s asks for %s %s', (from, name, type, expected) => {
  expect(ask(from, query(name, type))).toEqual(expected);
});

test('a long answer fills the datagram that the client allows, and is whole over TCP', () => {
  expect(ask(ON_FRONT, query('many'))).toEqual([...MANY.slice(0, 30), 'truncated']);
  const additionals = [{ type: 'OPT', name: '.', udpPayloadSize: 4096 }];
  expect(ask(ON_FRONT, query('many', 'A', { additionals }))).toEqual([...MANY.slice(0, 75), 'truncated']);
  expect(ask(ON_FRONT, query('many'), 'tcp')).toEqual(MANY);
});

test('no bytes make it throw, or reply with anything but a response to the same ID', () => {
  const edits = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { maxLength: 4 });
  const damaged = fc.tuple(edits, fc.nat(40)).map(([changes, length]) => {
    const bytes = query('tasks.web');
    for (const [at, value] of changes) bytes[at % bytes.length] = value;
    return bytes.subarray(0, length);
  });
  let replies = 0;
  const asker = { zones: zones.askerAt(ON_FRONT)?.zones ?? [], mayRecurse: false };
  const property = fc.property(fc.oneof(damaged, fc.uint8Array({ maxLength: 64 })), (bytes) => {
    const verdict = answer(Buffer.from(bytes), asker, 'udp', () => 0);
    if (verdict === undefined || !('reply' in verdict)) return;
    replies++;
    expect([...verdict.reply.subarray(0, 2), verdict.reply[2] >> 7]).toEqual([bytes[0], bytes[1], 1]);
  });
  fc.assert(property, { seed: 1, numRuns: 3000 });
  expect(replies).toBeGreaterThan(100);
});

async function serve(upstream: Upstream[]) {
  const scope = { clock: systemClock, random: seededRandom(), log: recordingLog() };
  const server = new DnsServer(scope, { ...networks, upstream, engineSocket: undefined });
  const sockets = await bindSockets({}, '127.0.0.1');
  for (const name of SOCKET_NAMES) server.answerOn(name, sockets[name]);
  onTestFinished(() => server.close());
  return portsOf(sockets);
}

function upstreamReply(message: Buffer, flags = 0) {
  const { id, questions = [] } = dns.decode(message);
  const answers = [{ type: 'A' as const, name: questions[0].name, data: '192.0.2.80' }];
  return dns.encode({ type: 'response', id, flags, questions, answers });
}

test('over UDP it shrugs off junk, and passes other names to the first resolver that can answer', async () => {
  const upstream = [];
  for (const code of [5, 0]) {
    const socket = createSocket('udp4', (message, from) =>
      socket.send(upstreamReply(message, code), from.port, from.address),
    );
    await once(socket.bind(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void socket.close());
    upstream.push(socket.address());
  }
  const [{ udp }, helpless] = [await serve(upstream), await serve(upstream.slice(0, 1))];
  const junk = createSocket('udp4');
  await new Promise((sent) => junk.send(Buffer.alloc(40, 0xc0), udp, '127.0.0.1', sent));
  junk.close();

  const resolver = new Resolver();
  resolver.setServers([`127.0.0.1:${udp}`]);
  expect(await resolver.resolve4('web')).toEqual(['10.1.0.9']);
  expect(await resolver.resolve4('example.test')).toEqual(['192.0.2.80']);
  resolver.setServers([`127.0.0.1:${helpless.udp}`]);
  await expect(resolver.resolve4('other.test')).rejects.toMatchObject({ code: 'ESERVFAIL' });
});

test('over TCP it answers each query of a connection, however they are cut up', async () => {
  const upstream = createServer((socket) =>
    onMessages(socket, (message) => socket.end(framed(upstreamReply(message)))),
  );
  await once(upstream.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void upstream.close());
  const socket = connect((await serve([upstream.address() as AddressInfo])).tcp, '127.0.0.1');
  const bytes = Buffer.concat([framed(query('web')), framed(query('example.test'))]);
  await new Promise((sent) => socket.write(bytes.subarray(0, 5), sent));
  const replies = await buffer(socket.end(bytes.subarray(5)));
  const both = [replies, replies.subarray(2 + replies.readUInt16BE(0))].map((each) => dns.streamDecode(each)?.answers);
  expect(both).toMatchObject([[{ data: '10.1.0.9' }], [{ data: '192.0.2.80' }]]);
});

test("the host's resolvers are read from a file however it was saved", async () => {
  const dir = await mkdtemp(join(tmpdir(), 'resolv-'));
  onTestFinished(() => rm(dir, { recursive: true }));
  const path = join(dir, 'resolv.conf');
  const read = async () => (await hostResolvers(path)).map(({ address }) => address);
  expect(await read()).toEqual(['127.0.0.1']);
  await writeFile(
    path,
    '\uFEFFnameserver 192.0.2.1\r\n# nameserver 192.0.2.2\r\nnameserver x\r\nnameserver ::1 # own\r\n',
  );
  expect(await read()).toEqual(['192.0.2.1', '::1']);
});
