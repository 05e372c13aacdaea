import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { probe } from '../../../infra/local/engine.ts';

const versionOf = (Name: string) => JSON.stringify({ Platform: { Name } });

test.each([
  ['an engine', 200, versionOf('Docker Engine - Community'), 'engine'],
  ['an engine that names no platform', 200, '{"Version":"20.10.24"}', 'engine'],
  ['Starling', 200, versionOf('Starling'), 'cluster'],
  ['a socket that refuses in JSON', 403, '{"message":"denied"}', 'cluster'],
  ['a socket that refuses in plain text', 403, 'denied', 'cluster'],
  ['a web server', 200, '<html>', 'nothing'],
])('the probe of %s', async (_what, status, body, answer) => {
  const dir = await mkdtemp('/tmp/starling-');
  const socket = join(dir, 'docker.sock');
  const server = createServer((_request, reply) => reply.writeHead(status).end(body)).listen(socket);
  onTestFinished(async () => {
    server.close();
    await rm(dir, { recursive: true });
  });
  await once(server, 'listening');
  expect(await probe(socket)).toBe(answer);
});
