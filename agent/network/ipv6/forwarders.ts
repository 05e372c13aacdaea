import { createSocket, type RemoteInfo, type Socket as UdpSocket } from 'node:dgram';
import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { LRUCache } from 'lru-cache';

/** For each TCP port. Past this a client is turned away, so that strangers cannot use up the node's memory. */
const MAX_CONNECTIONS = 8192;
/** For each UDP port. Past this, the client that has been silent longest loses its flow. */
const MAX_FLOWS = 4096;
/** As long as the kernel remembers a flow. */
const FLOW_IDLE_MS = 120_000;
const KEEP_ALIVE_MS = 60_000;

export interface Forwarder {
  port: number;
  /** TCP connections that are open stay so. */
  close(): void;
}

interface Target {
  host: string;
  port: number;
}

/** One UDP client's way to the service. */
interface Flow {
  socket: UdpSocket;
  connected: Promise<unknown>;
}

const ignore = (): void => {};

export async function forwardTcp(address: string, target: Target, most = MAX_CONNECTIONS): Promise<Forwarder> {
  // Keep-alive finds the clients that vanish, whose sockets would otherwise be held for good.
  const options = { allowHalfOpen: true, noDelay: true, keepAlive: true, keepAliveInitialDelay: KEEP_ALIVE_MS };
  const server = createServer(options, (client) => {
    const task = connect({ ...target, ...options });
    copy(client, task);
    copy(task, client);
  });
  server.maxConnections = most;
  await once(server.listen(0, address), 'listening');
  server.on('error', ignore);
  return { port: (server.address() as AddressInfo).port, close: () => server.close() };
}

/** A failure is passed on as a reset, lest half of a reply look like the whole. */
function copy(from: Socket, to: Socket): void {
  from.on('error', () => (to.connecting || to.destroyed || to.writableEnded ? to.destroy() : to.resetAndDestroy()));
  from.pipe(to);
}

export async function forwardUdp(address: string, target: Target): Promise<Forwarder> {
  const server = createSocket('udp6');
  const flows = new LRUCache<string, Flow>({
    max: MAX_FLOWS,
    ttl: FLOW_IDLE_MS,
    ttlAutopurge: true,
    updateAgeOnGet: true,
    dispose: ({ socket }) => socket.close(),
  });
  const open = (key: string, client: RemoteInfo): Flow => {
    const socket = createSocket('udp4', (reply) => {
      if (flows.get(key)) server.send(reply, client.port, client.address, ignore);
    });
    const flow = { socket, connected: once(socket, 'connect') };
    socket.on('error', () => flows.peek(key) === flow && flows.delete(key)).connect(target.port, target.host);
    flows.set(key, flow);
    return flow;
  };
  server.on('message', (datagram, client) => {
    // Nothing can be sent back to port 0.
    if (client.port === 0) return;
    const key = `${client.address} ${client.port}`;
    const { socket, connected } = flows.get(key) ?? open(key, client);
    connected.then(() => socket.send(datagram, ignore)).catch(ignore);
  });
  server.on('error', ignore);
  await once(server.bind(0, address), 'listening').catch((error) => {
    server.close();
    throw error;
  });
  return {
    port: server.address().port,
    close: () => {
      server.close();
      flows.clear();
    },
  };
}
