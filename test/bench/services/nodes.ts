// Many nodes in one process. Each is the whole agent, over its own TLS connections, with a fake engine and no host.
import { once } from 'node:events';
import { createSecureContext } from 'node:tls';
import { pino } from 'pino';
import { Agent } from '../../../agent/agent.ts';
import { parseToken } from '../../../core/protocol/credentials.ts';
import { systemClock as clock } from '../../../core/util/clock.ts';
import { secureRandom as random } from '../../../core/util/ids.ts';
import { fetchPinnedAuthority } from '../../../platform/pinned-tls.ts';
import { FakeExecutor } from '../../support/fake-executor.ts';
import { FakeDataPlane } from '../../support/sim/data-plane.ts';
import { Connections } from '../scale/connections.ts';
import { receiver } from '../scale/receiver.ts';

const [{ server, joinToken, nodes }] = await once(process, 'message');
const url = new URL(server);
const ca = await fetchPinnedAuthority(url, parseToken(joinToken).pin);
const secureContext = createSecureContext({ ca, ecdhCurve: 'X25519' });
const log = pino({ level: 'error' });

process.on('disconnect', () => process.exit());
for (let number = 1; number <= nodes; number++) {
  const pool = new Connections({
    host: url.hostname,
    port: Number(url.port),
    secureContext,
    checkServerIdentity: () => undefined,
  });
  const engine = new FakeExecutor(clock, { Hostname: `n${number}` });
  await new Agent({
    clock,
    random,
    log,
    store: { read: async () => undefined, write: async () => {} },
    openExecutor: (node) => engine.open(node),
    dataPlane: Object.assign(new FakeDataPlane(), { apply: async () => new Map() }),
    address: async () => `198.18.${number >> 8}.${number & 255}`,
    transport: (path, call) => pool.send(path, call),
    openReceiver: (access) => receiver(pool, access),
  }).start(joinToken);
}
process.send('joined');
