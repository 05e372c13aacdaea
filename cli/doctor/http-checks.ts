import type { IncomingMessage } from 'node:http';
import { text } from 'node:stream/consumers';
import { EMPTY_PROBE, PROBES } from '../../core/protocol/probe.ts';
import { randomId, secureRandom } from '../../core/util/ids.ts';
import { HttpClient } from '../../platform/http-client.ts';
import { trustOptions } from '../../platform/pinned-tls.ts';
import { type RemoteCluster, send } from '../client/cluster.ts';

export interface Check {
  claim: string;
  /** What a failure means, and where to look. */
  advice: string;
  /** Throws what it saw instead. It may give a remark on what it saw. */
  run(): Promise<string> | Promise<void>;
}

const STREAMING = 'Check that the Function URL has the invoke mode RESPONSE_STREAM, and that no proxy holds replies.';

const PATIENCE_MS = 15_000;

/** How a Function URL treats the calls that `docker` makes. */
export function httpChecks(cluster: RemoteCluster): Check[] {
  const { hostname, port } = new URL(cluster.server);
  const host = `${hostname}:${port || 443}`;
  return [
    {
      claim: `The API accepts the header Host: ${host}`,
      advice: '`docker` always names the port there, so it needs a proxy in front that rewrites this header.',
      run: async () => expectWhole(await send(cluster, { path: '/_ping', headers: { Host: host } }), 200),
    },
    {
      claim: 'HEAD is answered, with the headers that docker reads',
      advice: STREAMING,
      run: async () => expectWhole(await send(cluster, { method: 'HEAD', path: '/_ping' }), 200),
    },
    {
      claim: 'A reply with no body keeps its status, and ends',
      advice: STREAMING,
      run: async () => {
        await expectWhole(await send(cluster, noContent()), 204);
      },
    },
    {
      claim: 'An empty 200 ends',
      advice: `\`docker service rm\` and the updates would hang. Deploy this release. ${STREAMING}`,
      run: async () => expectWhole(await send(cluster, { path: EMPTY_PROBE }, AbortSignal.timeout(PATIENCE_MS)), 200),
    },
    {
      claim: 'A connection takes another call after HEAD, a 204 and an empty 200',
      advice: '`docker` makes all the calls of a command on one connection, so it would hang or fail after these.',
      run: () => expectReuse(cluster),
    },
    {
      claim: 'A quiet stream sends its headers at once',
      advice: STREAMING,
      run: async () => {
        const [began, quietMs] = [Date.now(), 20_000];
        // By the server's clock. The function runs on until then, whoever listens.
        const { headers } = (await send(cluster, { path: '/_ping' })).resume();
        const until = Math.ceil(((Date.parse(headers.date ?? '') || began) + quietMs) / 1000);
        const filters = encodeURIComponent(JSON.stringify({ service: [randomId(secureRandom)] }));
        const reply = await send(cluster, { path: `/events?until=${until}&filters=${filters}` });
        reply.destroy();
        if (reply.statusCode !== 200) throw new Error(`The status was ${reply.statusCode}.`);
        if (Date.now() - began > quietMs / 2) throw new Error(`They took ${Date.now() - began} ms.`);
      },
    },
  ];
}

/** Deletes a probe that does not exist. */
const noContent = () => ({ method: 'DELETE', path: `${PROBES}/${randomId(secureRandom)}` }) as const;

/** To a client, the first two have ended with their headers. Only the next call shows whether the URL agrees. */
async function expectReuse({ server, token, authority }: RemoteCluster): Promise<void> {
  const calls = [
    { method: 'HEAD', path: '/_ping', status: 200 },
    { ...noContent(), status: 204 },
    { method: 'GET', path: EMPTY_PROBE, status: 200 },
    { method: 'GET', path: '/_ping', status: 200 },
  ];
  const client = new HttpClient(new URL(server), trustOptions(authority));
  const headers = { Authorization: `Bearer ${token}` };
  const connections = new Set<unknown>();
  try {
    for (const { method, path, status } of calls) {
      const signal = AbortSignal.timeout(PATIENCE_MS);
      const reply = await client.open(path, { method, headers, signal, isRepeatable: true }).catch((error) => {
        throw signal.aborted ? new Error(`${method} ${path} got no answer.`) : error;
      });
      connections.add(reply.socket);
      await expectWhole(reply, status);
    }
  } finally {
    client.close();
  }
  if (connections.size === calls.length) throw new Error('Each call needed a new connection.');
}

async function expectWhole(reply: IncomingMessage, status: number): Promise<void> {
  const body = await text(reply).catch(() => {
    throw new Error('The reply never ended.');
  });
  if (reply.statusCode !== status) {
    throw new Error(`The status was ${reply.statusCode}, not ${status}. ${body.slice(0, 200)}`);
  }
  const lost = ['api-version', 'swarm'].filter((name) => !reply.headers[name]);
  if (lost.length > 0) throw new Error(`These headers were lost: ${lost.join(', ')}.`);
}
