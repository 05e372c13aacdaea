// Many nodes in one process. Each runs the agent's own session over its own TLS connections: it joins, sends heartbeats,
// polls its queue and reports statuses. Its containers are timers.
import { once } from 'node:events';
import { createSecureContext } from 'node:tls';
import pLimit from 'p-limit';
import { pino } from 'pino';
import { ControlPlane } from '../../../agent/control-plane/client.ts';
import { Latch, sharedAbort } from '../../../agent/runtime/waiting.ts';
import { Session } from '../../../agent/session/session.ts';
import { StatusReporter } from '../../../agent/worker/status-reporter.ts';
import type { Worker } from '../../../agent/worker/worker.ts';
import { newNodeSecret, parseToken } from '../../../core/protocol/credentials.ts';
import { systemClock as clock, sleep } from '../../../core/util/clock.ts';
import { secureRandom as random } from '../../../core/util/ids.ts';
import { fetchPinnedAuthority } from '../../../platform/pinned-tls.ts';
import { FakeExecutor } from '../../support/fake-executor.ts';
import { Connections } from './connections.ts';
import { receiver } from './receiver.ts';

export interface Order {
  server: string;
  joinToken: string;
  nodes: number;
  tasks: number;
  /** What each container takes to start. A node starts one at a time. */
  startMs: number;
}

const JOINING_AT_ONCE = 32;

const [{ server, joinToken, nodes, tasks, startMs }]: Order[] = await once(process, 'message');
const url = new URL(server);
const ca = await fetchPinnedAuthority(url, parseToken(joinToken).pin);
// Node's own first choice. A system's configuration may put a curve first that takes ten times as long.
const secureContext = createSecureContext({ ca, ecdhCurve: 'X25519' });
const log = pino({ level: 'warn' });
let received = 0;

function fakeWorker(reporter: StatusReporter, connected: Latch) {
  const known = new Set<string>();
  const engine = pLimit(1);
  const started = (id: string) => {
    const container = { id: id.padEnd(64, '0'), pid: 1000, exitCode: 0 };
    reporter.report(id, { state: 'running', message: 'started', timestamp: clock.now(), container }, true);
  };
  const accept = (assignments) => {
    const fresh = assignments.tasks.map(({ id }) => id).filter((id) => !known.has(id));
    if (fresh.length === 0) return;
    for (const id of fresh) known.add(id);
    received += fresh.length;
    if (received === tasks) process.send('dispatched');
    for (const id of fresh) {
      if (startMs === 0) started(id);
      else void engine(() => sleep(clock, startMs)).then(() => started(id));
    }
  };
  return { assign: accept, update: accept, reportAll: connected.open } as Worker;
}

async function startNode(number: number) {
  const scope = { clock, random, log, signal: sharedAbort().signal };
  const pool = new Connections({
    host: url.hostname,
    port: Number(url.port),
    secureContext,
    checkServerIdentity: () => undefined,
  });
  const controlPlane = new ControlPlane(scope, (path, call) => pool.send(path, call), newNodeSecret(random));
  const { description } = new FakeExecutor(clock, { Hostname: `n${number}` });
  const report = { description, address: `198.18.${number >> 8}.${number & 255}` };
  await controlPlane.join(joinToken, report);
  const connected = new Latch();
  new Session(scope, {
    controlPlane,
    openReceiver: (access) => receiver(pool, access),
    worker: fakeWorker(new StatusReporter(scope, controlPlane), connected),
    modules: () => [],
    removed: () => {},
    report: async () => report,
  }).start();
  await connected.opened;
}

process.on('disconnect', () => process.exit());
await pLimit(JOINING_AT_ONCE).map(Array(nodes).keys(), startNode);
process.send('joined');
