import http from 'node:http';
import { buffer, text } from 'node:stream/consumers';
import { z } from 'zod';
import { messageOf } from '../../core/util/log.ts';
import type { Variables } from '../../core/util/shell.ts';
import { decodeBody } from '../../functions/http/body.ts';
import { send } from '../../platform/http-client.ts';
import { Refusal, type Route, Unreachable } from '../client/cluster.ts';
import { printable } from '../terminal/printable.ts';
import { poolFor } from './connection.ts';

/** It leaves time to type a passphrase for ssh. */
const TIMEOUT_MS = 60_000;

/** For a call whose reply does not matter. */
export const Ignored = z.unknown();

/** The engine of a Docker Swarm's manager. A refusal is thrown as a `Refusal`. */
export interface Swarm {
  address: string;
  call<T>(route: Route, reply: z.ZodType<T>): Promise<T>;
  /** For a reply that is not JSON. It is kept in memory alone. */
  bytes(route: Route): Promise<Buffer>;
  /** Ends its connections, which would keep the process alive. */
  close(): void;
}

/** Paths name no version of the API, so the engine answers in its newest and leaves no field out. */
export function openSwarm(address: string, env: Variables = process.env): Swarm {
  const agent = poolFor(address, env);

  async function bytes({ method, path, headers, body }: Route): Promise<Buffer> {
    const request = http.request({
      host: 'docker',
      method,
      path,
      agent,
      headers: { ...headers, ...(body && { 'Content-Type': 'application/json' }) },
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    try {
      const response = await send(request, JSON.stringify(body));
      const status = response.statusCode ?? 0;
      if (status < 300) return await buffer(response);
      throw new Refusal(status, `The Swarm at ${address} says: ${printable(reasonIn(await text(response)))}`);
    } catch (error) {
      if (error instanceof Refusal) throw error;
      throw new Unreachable(`Cannot reach the Swarm at ${address}: ${printable(messageOf(error))}`, { cause: error });
    }
  }

  async function call<T>(route: Route, reply: z.ZodType<T>): Promise<T> {
    const json = String(await bytes(route));
    try {
      return decodeBody(reply, json).value;
    } catch (error) {
      throw new Error(`${address} does not answer ${route.path} as Docker does: ${printable(messageOf(error))}`);
    }
  }

  return { address, call, bytes, close: () => agent.destroy() };
}

function reasonIn(body: string): string {
  try {
    return z.object({ message: z.string() }).parse(JSON.parse(body)).message;
  } catch {
    return body.trim().slice(0, 200);
  }
}
