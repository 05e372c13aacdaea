import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';

/** A whole answer, from the engine or the control plane. */
export interface Reply {
  status: number;
  headers: OutgoingHttpHeaders;
  body: Buffer;
  /** On the last good answer, when it is given in place of a new one. */
  staleBecause?: string;
}

const HOP_BY_HOP = new Set(['connection', 'keep-alive', 'transfer-encoding']);

function headersOf({ headers }: IncomingMessage): OutgoingHttpHeaders {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !HOP_BY_HOP.has(name)));
}

export async function collect(message: IncomingMessage): Promise<Reply> {
  return { status: message.statusCode ?? 502, headers: headersOf(message), body: await buffer(message) };
}

export function jsonOf({ body }: Reply): unknown {
  return JSON.parse(body.toString());
}

export function withJson({ status, headers }: Omit<Reply, 'body'>, json: unknown): Reply {
  const body = Buffer.from(JSON.stringify(json));
  return { status, headers: { ...headers, 'content-type': 'application/json', 'content-length': body.length }, body };
}

export function refusal(status: number, message: string): Reply {
  return withJson({ status, headers: {} }, { message });
}

export function send(response: ServerResponse, { status, headers, body }: Reply): void {
  response.writeHead(status, headers).end(body);
}

/** Clients of streams wait for the headers, however long the first bytes take. */
export function sendHead(response: ServerResponse, message: IncomingMessage): void {
  response.writeHead(message.statusCode ?? 502, headersOf(message)).flushHeaders();
}

export function relay(response: ServerResponse, message: IncomingMessage): Promise<void> {
  sendHead(response, message);
  return pipeline(message, response);
}
