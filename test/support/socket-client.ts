import { type IncomingMessage, request } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { DockerClient } from './sim/docker.ts';

export function send(socketPath: string, path: string, { method, body }: RequestInit = {}) {
  return new Promise<IncomingMessage>((resolve, reject) => {
    const headers = { 'content-type': 'application/json' };
    request({ socketPath, path, method, headers }, resolve).on('error', reject).end(body);
  });
}

export function clientOf(socketPath: string): DockerClient {
  return new DockerClient(async (path, init) => {
    const reply = await send(socketPath, path, init);
    const body = await buffer(reply);
    return new Response(body.length > 0 ? body : null, {
      status: reply.statusCode,
      headers: reply.headers as HeadersInit,
    });
  });
}
