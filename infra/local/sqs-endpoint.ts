import { hash } from 'node:crypto';
import type { IncomingMessage, RequestListener } from 'node:http';
import type { Socket } from 'node:net';
import { z } from 'zod';
import { type EmbeddedQueues, embeddedQueueUrl } from '../../functions/queues/embedded-queues.ts';

const MAX_BODY_BYTES = 64 * 1024;

const Call = z.discriminatedUnion('action', [
  z.object({
    action: z.literal('AmazonSQS.ReceiveMessage'),
    QueueUrl: z.string(),
    MaxNumberOfMessages: z.int().min(1).max(10).default(1),
    WaitTimeSeconds: z.int().min(0).max(20).default(0),
    VisibilityTimeout: z.int().min(0).max(43_200).optional(),
  }),
  z.object({ action: z.literal('AmazonSQS.DeleteMessage'), QueueUrl: z.string(), ReceiptHandle: z.string() }),
  z.object({
    action: z.literal('AmazonSQS.DeleteMessageBatch'),
    QueueUrl: z.string(),
    Entries: z
      .array(z.object({ Id: z.string(), ReceiptHandle: z.string() }))
      .min(1)
      .max(10),
  }),
]);
type Call = z.infer<typeof Call>;

type Reply = [status: number, body: object];

/**
 * Answers, at `POST /`, the few SQS calls that an agent makes, so that it has one code path for both backends. They are
 * most of a rollout's calls, so they do without a router and web requests. Every other call goes to `otherwise`.
 */
export function sqsEndpoint(queues: EmbeddedQueues, otherwise: RequestListener): RequestListener {
  return (request, response) => {
    if (request.method !== 'POST' || request.url !== '/') return otherwise(request, response);
    replyTo(queues, request).then(
      ([status, body]) => {
        const json = JSON.stringify(body);
        const headers = { 'Content-Type': 'application/x-amz-json-1.0', 'Content-Length': Buffer.byteLength(json) };
        response.writeHead(status, headers).end(json);
        // The rest of a refused call is not worth reading.
        if (status !== 200) response.once('finish', () => request.complete || request.destroy());
      },
      () => response.destroy(),
    );
  };
}

async function replyTo(queues: EmbeddedQueues, request: IncomingMessage): Promise<Reply> {
  const { 'x-amz-security-token': token, 'x-amz-target': action } = request.headers;
  if (!token) return refusal(401, 'MissingAuthenticationToken', 'this call needs the session token of a queue');
  const nodeId = queues.holderOf(String(token));
  if (!nodeId) return refusal(401, 'InvalidClientTokenId', 'the session token is unknown or expired: ask for another');

  const body = await bodyOf(request);
  if (body === undefined) return refusal(413, 'InvalidParameterValue', `a call holds at most ${MAX_BODY_BYTES} bytes`);
  const call = Call.safeParse(Object.assign({}, parametersIn(body), { action }));
  if (!call.success) return refusal(400, 'InvalidParameterValue', z.prettifyError(call.error));
  if (call.data.QueueUrl !== embeddedQueueUrl(nodeId)) {
    return refusal(403, 'AccessDenied', 'a node may read only its own queue');
  }
  return answer(queues, nodeId, call.data, request.socket);
}

/** Undefined as soon as it is too large. */
function bodyOf(request: IncomingMessage): Promise<string | undefined> {
  return new Promise((resolve, reject) => {
    const parts: Buffer[] = [];
    let bytes = 0;
    request.on('data', (part: Buffer) => {
      bytes += part.length;
      if (bytes > MAX_BODY_BYTES) resolve(undefined);
      else parts.push(part);
    });
    // A waiting poll keeps its request, which should not keep these.
    request.on('end', () => resolve(Buffer.concat(parts.splice(0)).toString()));
    request.on('error', reject);
  });
}

function parametersIn(body: string): unknown {
  try {
    return JSON.parse(body);
  } catch {
    return undefined;
  }
}

const closings = new WeakMap<Socket, AbortSignal>();

/** A caller gives up a poll by closing its connection, so one signal serves all the polls on it. */
function closingOf(socket: Socket): AbortSignal {
  const known = closings.get(socket);
  if (known) return known;
  const closing = new AbortController();
  if (socket.destroyed) closing.abort();
  socket.once('close', () => closing.abort());
  closings.set(socket, closing.signal);
  return closing.signal;
}

async function answer(queues: EmbeddedQueues, nodeId: string, call: Call, socket: Socket): Promise<Reply> {
  switch (call.action) {
    case 'AmazonSQS.ReceiveMessage': {
      const deliveries = await queues.receive(nodeId, {
        max: call.MaxNumberOfMessages,
        waitMs: call.WaitTimeSeconds * 1000,
        visibilityMs: call.VisibilityTimeout === undefined ? undefined : call.VisibilityTimeout * 1000,
        signal: closingOf(socket),
      });
      if (!deliveries) return refusal(400, 'QueueDoesNotExist', 'the queue no longer exists');
      const Messages = deliveries.map(({ id, receipt, body }) => ({
        MessageId: id,
        ReceiptHandle: receipt,
        Body: body,
        MD5OfBody: hash('md5', body),
      }));
      return [200, Messages.length > 0 ? { Messages } : {}];
    }
    case 'AmazonSQS.DeleteMessage':
      queues.acknowledge(nodeId, [call.ReceiptHandle]);
      return [200, {}];
    case 'AmazonSQS.DeleteMessageBatch':
      queues.acknowledge(
        nodeId,
        call.Entries.map((entry) => entry.ReceiptHandle),
      );
      return [200, { Successful: call.Entries.map(({ Id }) => ({ Id })), Failed: [] }];
  }
}

function refusal(status: number, code: string, message: string): Reply {
  return [status, { __type: `com.amazonaws.sqs#${code}`, message }];
}
