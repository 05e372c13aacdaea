import { once } from 'node:events';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { ServerLink } from '../../../agent/control-plane/server-link.ts';
import { startAgent } from '../../../agent/run.ts';
import { SqsReceivers } from '../../../agent/session/sqs-receivers.ts';
import { formatToken } from '../../../core/protocol/credentials.ts';
import { issueCertificate, type KeyPair, makeAuthority, pinOfAuthority } from '../../../infra/local/certificates.ts';
import { PinMismatch, parseServerUrl } from '../../../platform/pinned-tls.ts';
import { proxyFor } from '../../../platform/proxy.ts';
import { startProxy } from '../../support/connect-proxy.ts';
import { MemoryStateStore } from '../../support/fake-executor.ts';
import { idOf, recordingLog } from '../fixtures.ts';
import { ACCESS } from '../scripted-server.ts';

const [ours, theirs] = await Promise.all([makeAuthority(Date.now()), makeAuthority(Date.now())]);
const certificate = await issueCertificate(ours, ['elsewhere.test']);
const { signal } = new AbortController();
const call = { method: 'POST', headers: { authorization: 'Bearer secret' }, signal };
const tokenFor = (authority?: KeyPair) =>
  ({ kind: 'join', pin: authority && pinOfAuthority(authority), secret: idOf('secret') }) as const;

async function serve(keyPair: KeyPair, reply: object = {}) {
  const requests: { target: unknown; body: string }[] = [];
  const server = createServer(keyPair, async (request, response) => {
    requests.push({ target: request.headers['x-amz-target'] ?? request.url, body: await text(request) });
    response.end(JSON.stringify(reply));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return { url: `https://127.0.0.1:${(server.address() as AddressInfo).port}`, requests };
}

test('the pinned authority is trusted under any name, and remembered with the server that last answered', async () => {
  const [first, moved] = [await serve(certificate), await serve(certificate)];
  const store = new MemoryStateStore();
  await (await ServerLink.open(store, first.url, tokenFor(ours))).request('/1', call);
  await expect((await ServerLink.open(store, moved.url, tokenFor(theirs))).request('/2', call)).rejects.toThrow(
    PinMismatch,
  );
  await (await ServerLink.open(store, undefined, undefined)).request('/3', call);
  await (await ServerLink.open(store, moved.url, undefined)).request('/4', call);
  await (await ServerLink.open(store, undefined, undefined)).request('/5', call);
  expect([first, moved].map(({ requests }) => requests.map(({ target }) => target))).toEqual([
    ['/1', '/3'],
    ['/4', '/5'],
  ]);
});

test('a damaged record of the server is made again from the flags, or says to give them', async () => {
  const server = await serve(certificate);
  const store = new MemoryStateStore();
  await store.write('server', '{"url":"ht');
  await expect(ServerLink.open(store, server.url, undefined)).rejects.toThrow('Give --server and --join-token again');
  await (await ServerLink.open(store, server.url, tokenFor(ours))).request('/1', call);
  await (await ServerLink.open(store, undefined, undefined)).request('/2', call);
  expect(server.requests.map(({ target }) => target)).toEqual(['/1', '/2']);
});

test('no credential goes to a server that the pinned authority did not sign, though it shows that authority', async () => {
  const other = await issueCertificate(theirs, ['127.0.0.1']);
  const server = await serve({ ...other, cert: `${other.cert}\n${ours.cert}` });
  const link = await ServerLink.open(new MemoryStateStore(), server.url, tokenFor(ours));
  await expect(link.request('/', call)).rejects.toThrow(/certificate/);
  expect(server.requests).toEqual([]);
});

test("a token with no pin leaves the system's roots to decide", async () => {
  const server = await serve(await issueCertificate(ours, ['127.0.0.1']));
  const link = await ServerLink.open(new MemoryStateStore(), server.url, tokenFor());
  await expect(link.request('/', call)).rejects.toThrow(/certificate/);
});

test("the queue is read at the server's own URL, with the same trust", async () => {
  const server = await serve(certificate, { Messages: [{ Body: 'hello', ReceiptHandle: 'r1' }] });
  const link = await ServerLink.open(new MemoryStateStore(), server.url, tokenFor(ours));
  const access = { ...ACCESS, url: `${server.url}/queues/node.fifo` };
  const receiver = new SqsReceivers(link).open(access);
  expect(await receiver.receive(signal)).toEqual([{ body: 'hello', receipt: 'r1' }]);
  await receiver.acknowledge(['r1'], signal);
  expect(server.requests.map(({ target, body }) => ({ target, ...JSON.parse(body) }))).toMatchObject([
    { target: 'AmazonSQS.ReceiveMessage', QueueUrl: access.url, MaxNumberOfMessages: 10, WaitTimeSeconds: 20 },
    { target: 'AmazonSQS.DeleteMessageBatch', Entries: [{ ReceiptHandle: 'r1' }] },
  ]);
});

test('plain HTTP is for loopback alone', () => {
  for (const host of ['localhost', '127.0.0.2', '[::1]']) expect(parseServerUrl(`http://${host}:1`).port).toBe('1');
  expect(() => parseServerUrl('http://127.0.0.1.example.test')).toThrow('in the clear');
  expect(() => parseServerUrl('server.test:2378')).toThrow('is not a server URL');
});

test.each([
  [{ joinToken: 'SWMTKN-1-short' }, 'The join token is malformed'],
  [{ joinToken: formatToken({ ...tokenFor(), kind: 'operator' }) }, "an operator's token"],
  [{ dockerHost: 'ssh://127.0.0.1' }, '--docker-host must name a socket'],
  [{ advertiseAddr: '127.0.0.1:2377' }, '--advertise-addr must be an IP address'],
])('%j is refused before anything is touched', async (options, error) => {
  const nowhere = { dataDir: '/dev/null/data', dockerHost: 'unix:///dev/null/engine.sock' };
  await expect(startAgent({ ...nowhere, log: recordingLog(), ...options })).rejects.toThrow(error);
});

describe('behind a proxy', () => {
  afterEach(() => void vi.unstubAllEnvs());

  /** A server under a name that only the proxy knows. */
  async function behind(proxyUrl: string, keyPair = certificate) {
    vi.stubEnv('HTTPS_PROXY', proxyUrl);
    vi.stubEnv('NO_PROXY', 'other.test');
    const { url, requests } = await serve(keyPair, { Messages: [{ Body: 'hello', ReceiptHandle: 'r1' }] });
    const named = url.replace('127.0.0.1', 'server.test');
    return { url: named, requests, link: await ServerLink.open(new MemoryStateStore(), named, tokenFor(ours)) };
  }

  test('the handshake, the API and the queue go through it, and a tunnel is used again', async () => {
    const proxy = await startProxy('ops:p@ss/wörd%');
    const { url, link, requests } = await behind(`http://ops:p%40ss%2Fwörd%@${proxy.address}`);
    onTestFinished(() => link.close());
    await link.request('/1', call);
    await link.request('/2', call);
    expect(await new SqsReceivers(link).open(ACCESS).receive(signal)).toEqual([{ body: 'hello', receipt: 'r1' }]);
    expect(requests.map(({ target }) => target)).toEqual(['/1', '/2', 'AmazonSQS.ReceiveMessage']);
    expect(proxy.targets).toEqual([new URL(url).host, new URL(url).host]);
  });

  test("so does a queue elsewhere, for which the system's roots still decide", async () => {
    const proxy = await startProxy();
    const { url, link, requests } = await behind(proxy.address);
    const endpoint = url.replace('server.test', 'sqs.test');
    await expect(new SqsReceivers(link).open({ ...ACCESS, endpoint }).receive(signal)).rejects.toThrow(/certificate/);
    expect(proxy.targets).toEqual([new URL(endpoint).host]);
    expect(requests).toEqual([]);
  });

  test('the pin still holds', async () => {
    const { link } = await behind((await startProxy()).address, await issueCertificate(theirs, ['server.test']));
    await expect(link.request('/', call)).rejects.toThrow(PinMismatch);
  });

  test('a refusal names the proxy and not its password', async () => {
    const proxy = await startProxy('ops:right');
    const { url, link } = await behind(`http://ops:wrong@${proxy.address}`);
    await expect(link.request('/', call)).rejects.toThrow(
      `the proxy http://${proxy.address} refused a tunnel to ${new URL(url).host} (HTTP 407); check the user and password`,
    );
    expect(() => proxyFor('a.test', 443, { HTTPS_PROXY: 'socks5://ops:wrong@proxy.test' })).toThrow(/^((?!wrong).)*$/);
  });

  test.each([
    ['', 'a.test', true],
    ['', '127.0.0.1', false],
    ['*', 'a.test', false],
    ['b.test, A.test', 'a.test', false],
    ['a.test', 'sqs.a.test', false],
    ['a.test', 'data.test', true],
    ['.a.test', 'a.test', true],
    ['*.a.test', 'sqs.a.test', false],
    ['a.test:443', 'a.test', false],
    ['a.test:2378', 'a.test', true],
    ['192.0.2.0/24', '192.0.2.7', false],
    ['192.0.2.0/24,2.7', '198.51.2.7', true],
    ['192.0.2.0/24', '2001:db8::1', true],
    ['2001:db8:0::1', '2001:db8::1', false],
    ['[2001:db8::1]:443', '2001:db8::1', false],
  ])('with no_proxy=%j, is %s proxied: %s', (no_proxy, host, isProxied) => {
    expect(proxyFor(host, 443, { https_proxy: 'proxy.test:3128', no_proxy })?.origin).toBe(
      isProxied ? 'http://proxy.test:3128' : undefined,
    );
  });
});
