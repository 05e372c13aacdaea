import { createServer as createHttpServer } from 'node:http';
import { createServer as createHttpsServer } from 'node:https';
import { fileURLToPath } from 'node:url';
import { setFlagsFromString } from 'node:v8';
import { getRequestListener } from '@hono/node-server';
import { Hono } from 'hono';
import { parseAuditDays } from '../../core/protocol/audit.ts';
import { systemClock } from '../../core/util/clock.ts';
import { secureRandom } from '../../core/util/ids.ts';
import type { Logger } from '../../core/util/log.ts';
import { createApi } from '../../functions/app/api.ts';
import { currentKeyOf } from '../../functions/cluster/cluster-keys.ts';
import { assetsIn } from '../../functions/dashboard/assets.ts';
import { parseAddressPool } from '../../functions/networks/address-pool.ts';
import { systemDialler } from '../../functions/outbound/dialler.ts';
import { EmbeddedQueues } from '../../functions/queues/embedded-queues.ts';
import { JoinedTunnels } from '../../functions/requests/tunnels/joined-tunnels.ts';
import { EmbeddedTable } from '../../functions/store/adapters/embedded-table.ts';
import { openLmdb } from '../../functions/store/adapters/lmdb-storage.ts';
import { certificateNames, type ListenAddress, type Listener, publicHost, thisMachine } from './addresses.ts';
import { fingerprintOf, issueCertificate, namesIn, pinOfAuthority, readKeyPair } from './certificates.ts';
import { Cleanup } from './cleanup.ts';
import { openDataFolder } from './data-folder.ts';
import { HeldHeartbeats } from './held-heartbeats.ts';
import { closerOf, listenOnPort, listenOnSocket } from './listen.ts';
import { type EmbeddedPorts, startControlPlane } from './runner.ts';
import { sqsEndpoint } from './sqs-endpoint.ts';
import { timeSlices } from './time-slices.ts';
import { serveUpgrades } from './upgrades.ts';

const HEARTBEAT_MS = 5000;
/** Longer than any client keeps an idle connection, so that none sends a call down one that is closing. */
const KEEP_ALIVE_MS = 120_000;
const SLICE_MS = 10;
/** This file is two folders deep both as source and as a chunk of the bundle. */
const DASHBOARD = fileURLToPath(new URL('../../dist/ui', import.meta.url));

export interface ServerOptions {
  dataDir: string;
  listen: ListenAddress;
  /** Further names of this machine. The first is the one that other hosts are told to use. */
  advertise: string[];
  /** Without this, the cluster's own authority issues the certificate, and tokens pin it. */
  tls?: { certFile: string; keyFile: string };
  allowedRegistries?: string[];
  /** Ranges separated by commas, and the prefix length of the subnets that are drawn from them. */
  defaultAddrPool?: string;
  defaultAddrPoolMaskLength?: string;
  auditDays?: string;
  log: Logger;
}

export interface RunningServer {
  /** With the port that the system chose, if it was left to choose. */
  listening: ListenAddress;
  socket: string;
  stop(): Promise<void>;
}

/** The whole control plane in this process, on the embedded backend. */
export async function startServer(options: ServerOptions): Promise<RunningServer> {
  // On a machine with memory to spare, V8 would let the heap grow to four times what is in use.
  setFlagsFromString('--heap-growing-percent=50');
  const cleanup = new Cleanup();
  try {
    return { ...(await assemble(options, cleanup)), stop: () => cleanup.run() };
  } catch (error) {
    await cleanup.run();
    throw error;
  }
}

async function assemble(
  {
    dataDir,
    listen,
    advertise,
    tls,
    allowedRegistries,
    log,
    defaultAddrPool,
    defaultAddrPoolMaskLength,
    auditDays: givenAuditDays,
  }: ServerOptions,
  cleanup: Cleanup,
): Promise<Omit<RunningServer, 'stop'>> {
  const addressPool = parseAddressPool(defaultAddrPool, defaultAddrPoolMaskLength);
  const auditDays = parseAuditDays(givenAuditDays);
  const given = tls && (await readKeyPair(tls.certFile, tls.keyFile));
  const folder = await openDataFolder(dataDir, systemClock.now());
  cleanup.add(folder.release);
  const machine = thisMachine();
  const keyPair =
    given ?? (await issueCertificate(folder.authority, certificateNames(listen.host, advertise, machine)));

  const storage = openLmdb(folder.tables);
  cleanup.add(storage.close);
  const auxiliary = new HeldHeartbeats(storage.auxiliary, systemClock);
  cleanup.add(() => auxiliary.saveAll());
  const queues = new EmbeddedQueues(systemClock, secureRandom);
  cleanup.add(() => queues.stop());
  const ports: EmbeddedPorts = {
    state: new EmbeddedTable(storage.state),
    auxiliary,
    queues,
    tunnels: new JoinedTunnels(),
    assets: assetsIn(DASHBOARD),
    keyring: folder.keyring,
    dialler: systemDialler,
    clock: systemClock,
    random: secureRandom,
    log,
    settings: {
      backend: 'embedded',
      pin: given ? undefined : pinOfAuthority(folder.authority),
      fingerprint: given ? undefined : fingerprintOf(keyPair),
      allowedRegistries,
      addressPool,
      auditDays,
      heartbeatMs: HEARTBEAT_MS,
    },
  };
  const controlPlane = await startControlPlane(ports, { giveWay: timeSlices(SLICE_MS) });
  cleanup.add(() => controlPlane.stop());
  // A key that does not belong to these tables stops the server now, and not a task that needs a secret later.
  await controlPlane.context.keys.require(currentKeyOf(await controlPlane.context.cluster.recentKeys()));

  const api = createApi(controlPlane.context, { trusted: false });
  const overNetwork = sqsEndpoint(queues, getRequestListener(api.fetch));
  const https = createHttpsServer({ ...keyPair, keepAliveTimeout: KEEP_ALIVE_MS }, overNetwork);
  serveUpgrades(https, api);
  cleanup.add(closerOf(https));
  const listening = { host: listen.host, port: await listenOnPort(https, listen) };

  const names = given ? [...advertise, ...namesIn(given)] : advertise;
  const listener: Listener = { ...listening, publicHost: publicHost(listen.host, names, machine) };
  const ownRoutes = new Hono().get('/starling/listener', (c) => c.json(listener));
  const trustedApi = createApi(controlPlane.context, { trusted: true });
  const overSocket = inFrontOf(trustedApi, ownRoutes);
  const http = createHttpServer({ keepAliveTimeout: KEEP_ALIVE_MS }, overSocket);
  serveUpgrades(http, trustedApi);
  cleanup.add(closerOf(http));
  await listenOnSocket(http, folder.socket);

  return { listening, socket: folder.socket };
}

/** Serves the routes, and hands every other call to the API as it came. */
function inFrontOf(api: Pick<Hono, 'fetch'>, routes: Hono): ReturnType<typeof getRequestListener> {
  const app = new Hono().route('/', routes).all('*', (c) => api.fetch(c.req.raw, c.env));
  return getRequestListener(app.fetch);
}
