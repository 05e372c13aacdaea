import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { AwsV4Signer } from 'aws4fetch';
import { expect, onTestFinished, test } from 'vitest';
import { ServerLink } from '../../../agent/control-plane/server-link.ts';
import { SqsReceivers } from '../../../agent/session/sqs-receivers.ts';
import { MemoryStateStore } from '../../support/fake-executor.ts';
import { ACCESS } from '../scripted-server.ts';

const { signal } = new AbortController();

async function queueAnswering(...replies: [status: number, body: string][]) {
  const requests: { headers: IncomingHttpHeaders; body: string }[] = [];
  const server = createServer(async (request, response) => {
    const [status, body] = replies[requests.push({ headers: request.headers, body: await text(request) }) - 1];
    response.writeHead(status).end(body);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const endpoint = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const link = await ServerLink.open(new MemoryStateStore(), endpoint, undefined);
  return { endpoint, requests, receiver: new SqsReceivers(link).open({ ...ACCESS, endpoint }) };
}

test('a call arrives with the signature that another library gives it', async () => {
  const { endpoint, requests, receiver } = await queueAnswering([200, '{}']);
  await receiver.acknowledge(['reçu'], signal);
  const [{ headers, body }] = requests;
  const signed = ['content-type', 'x-amz-content-sha256', 'x-amz-target'].map((name) => [name, String(headers[name])]);
  const signer = new AwsV4Signer({
    ...ACCESS.credentials,
    url: endpoint,
    method: 'POST',
    service: 'sqs',
    region: ACCESS.region,
    datetime: String(headers['x-amz-date']),
    headers: Object.fromEntries(signed),
    allHeaders: true,
    body,
  });
  expect(headers.authorization).toBe(await signer.authHeader());
  expect(headers['x-amz-security-token']).toBe(ACCESS.credentials.sessionToken);
});

test("a refusal gives the queue's words, and the receive is tried again as the same attempt", async () => {
  const refusal = '{"__type":"com.amazonaws.sqs#QueueDoesNotExist"}';
  const { requests, receiver } = await queueAnswering([400, refusal], [200, '{}'], [200, '']);
  await expect(receiver.receive(signal)).rejects.toThrow(`refused ReceiveMessage (HTTP 400): ${refusal}`);
  expect([await receiver.receive(signal), await receiver.receive(signal)]).toEqual([[], []]);
  const [first, second, third] = requests.map(({ body }) => JSON.parse(body).ReceiveRequestAttemptId);
  expect([second === first, third === first]).toEqual([true, false]);
});
