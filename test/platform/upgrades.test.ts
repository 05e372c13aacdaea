import { once } from 'node:events';
import { createServer } from 'node:http';
import { type AddressInfo, connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { onUpgrade } from '../../platform/upgrades.ts';

/** Sends the parts one at a time, closes its own side, and gives all that comes back. */
async function replyTo(...parts: string[]) {
  const server = createServer(async (request, response) => response.end(`plain ${await text(request)}`));
  onUpgrade(server, async ({ request, body, accept, answer }) => {
    if (request.url === '/no') return answer(403, {}, Buffer.from('refused'));
    const socket = accept();
    let input = '';
    socket.on('data', (bytes) => (input += bytes)).on('end', () => socket.end(`body ${body}, then ${input}`));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const client = connect({ host: '127.0.0.1', port: (server.address() as AddressInfo).port, allowHalfOpen: true });
  for (const part of parts) await new Promise((sent) => client.write(part, sent));
  if (parts[0]?.includes('tcp')) client.end();
  return text(client);
}

const head = (path: string, protocol: string) =>
  `POST ${path} HTTP/1.1\r\nHost: x\r\nConnection: Upgrade, close\r\nUpgrade: ${protocol}\r\nContent-Length: 4\r\n\r\n`;

test('the body is kept apart from what follows it, and the answer comes after a half-close', async () => {
  expect(await replyTo(`${head('/', 'tcp')}ab`, 'cdtyped')).toMatch(/^HTTP\/1.1 101 .*\r\n\r\nbody abcd, then typed$/s);
});

test('a refusal is a whole reply', async () => {
  expect(await replyTo(`${head('/no', 'tcp')}abcd`)).toMatch(/^HTTP\/1.1 403 .*content-length: 7.*\r\n\r\nrefused$/s);
});

test('a call that only offers another protocol is served as a plain one', async () => {
  expect(await replyTo(`${head('/', 'h2c')}ab`, 'cd')).toMatch(/^HTTP\/1.1 200 .*plain abcd$/s);
});
