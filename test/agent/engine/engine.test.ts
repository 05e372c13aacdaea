import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { createServer } from 'node:https';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { connectionOptions } from '../../../agent/engine/endpoint.ts';
import { dial, Engine } from '../../../agent/engine/engine.ts';
import { systemClock } from '../../../core/util/clock.ts';
import { issueCertificate, makeAuthority } from '../../../infra/local/certificates.ts';
import { VirtualClock } from '../../support/virtual-clock.ts';
import { recordingLog, seededRandom } from '../fixtures.ts';

/** Answers as an engine does with its version and with who is calling, and leaves any other call unanswered. */
async function serveOverTls() {
  const folder = await mkdtemp(join(tmpdir(), 'engine-'));
  const [authority, stranger] = await Promise.all([makeAuthority(Date.now()), makeAuthority(Date.now())]);
  const client = await issueCertificate(authority, ['client']);
  const pems = { ...client, ca: authority.cert, otherCa: stranger.cert };
  for (const [name, pem] of Object.entries(pems)) await writeFile(join(folder, name), pem);

  const identity = await issueCertificate(authority, ['127.0.0.1']);
  const server = createServer(
    { ...identity, requestCert: true, rejectUnauthorized: false },
    ({ url, socket }, reply) => {
      const caller = socket.getPeerCertificate().fingerprint256;
      if (url.includes('/version'))
        reply.end(JSON.stringify({ Version: '28.0.0', ApiVersion: '1.48', caller, port: socket.remotePort }));
    },
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(async () => {
    server.close().closeAllConnections();
    await rm(folder, { recursive: true });
  });
  const connect = (ca: string, clock = systemClock) =>
    new Engine(
      { clock, random: seededRandom(), log: recordingLog(), signal: new AbortController().signal },
      `tcp://127.0.0.1:${server.address().port}`,
      { cert: join(folder, 'cert'), key: join(folder, 'key'), ca: join(folder, ca) },
    );
  return { connect, client };
}

const get = (engine: Engine, path: string) =>
  engine.call((docker, abortSignal) => dial(docker, { method: 'GET', path, abortSignal }));

test('over TLS, the agent shows its certificate and trusts only the authority that it was given', async () => {
  const { connect, client } = await serveOverTls();
  expect(await get(connect('ca'), '/version')).toMatchObject({
    caller: new X509Certificate(client.cert).fingerprint256,
  });
  await expect(get(connect('otherCa'), '/version')).rejects.toThrow(/tcp:\/\/127.* is not available: .*certificate/);
  await expect(get(connect('missing'), '/version')).rejects.toThrow(/ENOENT.*missing/);
});

test('a call is given up after five minutes', async () => {
  const clock = new VirtualClock();
  const engine = (await serveOverTls()).connect('ca', clock);
  await engine.api();
  let failure: unknown;
  const call = get(engine, '/info').catch((error) => {
    failure = error;
  });
  await clock.advance(299_000);
  expect(failure).toBeUndefined();
  await clock.advance(1_000);
  await call;
  expect(String(failure)).toContain('is not available');
});

test('each call has a connection of its own, so none reaches an engine that has stopped listening', async () => {
  const engine = (await serveOverTls()).connect('ca');
  const [first, second] = [await get(engine, '/version'), await get(engine, '/version')];
  expect(second.port).not.toBe(first.port);
});

test("dockerode's debug line for a call does not grow with the connections that are open", async () => {
  const options = await connectionOptions('unix:///nowhere.sock', {});
  expect(inspect(options, { showHidden: true, depth: null })).not.toContain('sockets');
});
