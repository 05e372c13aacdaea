import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { remoteCluster } from '../../cli/client/cluster.ts';
import { httpChecks } from '../../cli/doctor/http-checks.ts';
import { formatToken } from '../../core/protocol/credentials.ts';
import { messageOf } from '../../core/util/log.ts';

test('the doctor notices a front that refuses a port in Host, or loses what an empty reply said', async () => {
  const front = createServer(({ method }, response) => response.writeHead(method === 'GET' ? 403 : 200).end());
  onTestFinished(() => void front.close());
  await once(front.listen(0, '127.0.0.1'), 'listening');
  const token = formatToken({ kind: 'operator', pin: undefined, secret: 'a'.repeat(25) });
  const cluster = await remoteCluster(`http://127.0.0.1:${(front.address() as AddressInfo).port}`, token);

  expect(await Promise.all(httpChecks(cluster).map(({ run }) => run().catch(messageOf)))).toEqual([
    'The status was 403, not 200. ',
    'These headers were lost: api-version, swarm.',
    'The status was 200, not 204. ',
    'The status was 403, not 200. ',
    'These headers were lost: api-version, swarm.',
    'The status was 403.',
  ]);
});
