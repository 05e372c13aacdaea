import { randomInt } from 'node:crypto';
import type { Socket as UdpSocket } from 'node:dgram';
import { createServer, type Server, type Socket } from 'node:net';
import { text } from 'node:stream/consumers';
import { systemClock } from '../../../core/util/clock.ts';
import { type Logger, messageOf } from '../../../core/util/log.ts';
import { listenUntilDismissed, startCompanion } from '../../runtime/companion.ts';
import { Latch } from '../../runtime/waiting.ts';
import { isUndiverted, UNDIVERTED_GROUP } from './engine-queries.ts';
import { DnsServer, type Knowledge } from './server.ts';
import { type DnsPorts, type DnsSockets, portsOf, SOCKET_NAMES } from './sockets.ts';

// The resolver is a companion of the agent. Agents meet the resolvers of other versions, so `Order.command`,
// `Order.build`, `Receipt` and the steps of `handOver` must never change. The rest of an order may.

/** Removing it dismisses the resolver. A connection carries one order and its receipt, as JSON. */
export const RESOLVER_SOCKET = 'resolver.sock';

export interface Order extends Knowledge {
  /** The words that start the resolver of the agent that gives the order. */
  command: string[];
  /** A resolver of another build reads no further, and hands over to that one. */
  build: string;
}

/** With a `problem`, the old resolver goes on with the names that it had. */
export interface Receipt {
  ports: DnsPorts;
  problem?: string;
}

const ignore = (): void => {};
/** It has nowhere to write, as its starter may have gone. */
const NO_LOG: Logger = { debug: ignore, info: ignore, warn: ignore, error: ignore };

/** Starts a resolver on these very sockets. Both answer until the caller retires, so no query finds a port closed. */
export function handOver(order: Order, sockets: DnsSockets): Promise<void> {
  return startCompanion('the resolver', order.command, (successor) =>
    // A socket begins to read as it arrives, so none is sent before the successor can answer.
    successor.once('message', () => {
      successor.send(order);
      for (const name of SOCKET_NAMES) successor.send(name, sockets[name]);
    }),
  );
}

interface Inheritance {
  build: string;
  server: DnsServer;
  sockets: DnsSockets;
}

/** The other end of `handOver`. */
function takeOver(): Promise<Inheritance> {
  return new Promise((resolve, reject) => {
    process.once('disconnect', () => reject(new Error('its starter has gone')));
    let received: Omit<Inheritance, 'sockets'> | undefined;
    const sockets: Partial<Record<keyof DnsSockets, UdpSocket | Server>> = {};
    process.on('message', (message: Order | keyof DnsSockets, handle) => {
      if (typeof message !== 'string') {
        const scope = { clock: systemClock, random: randomInt, log: NO_LOG };
        received = { build: message.build, server: new DnsServer(scope, message) };
      } else if (received !== undefined) {
        const socket = handle as UdpSocket | Server;
        sockets[message] = socket;
        received.server.answerOn(message, socket);
        if (SOCKET_NAMES.every((name) => name in sockets)) resolve({ ...received, sockets: sockets as DnsSockets });
      }
    });
    if (!process.send?.('ready')) reject(new Error('only an agent can start the resolver'));
  });
}

/** The resolver's whole life. */
export async function runResolver(dir: string): Promise<never> {
  // A starter that is killed at the last moment must not take its successor with it.
  process.stdout.on('error', ignore);
  if (!isUndiverted()) process.setgid?.(UNDIVERTED_GROUP);
  const { build, server, sockets } = await takeOver();
  const ports = portsOf(sockets);
  const replaced = new Latch();
  let handing: Promise<void> | undefined;

  async function obey(agent: Socket): Promise<void> {
    const order: Order = JSON.parse(await text(agent.iterator({ destroyOnReturn: false })));
    const reply = (receipt: Receipt): Promise<void> => new Promise((sent) => agent.end(JSON.stringify(receipt), sent));
    if (order.build === build) {
      server.learn(order);
      return reply({ ports });
    }
    handing = handOver(order, sockets).then(
      () => reply({ ports }).then(replaced.open),
      (error) => reply({ ports, problem: messageOf(error) }),
    );
  }

  const control = createServer({ allowHalfOpen: true }, (agent) => {
    const drop = (): void => void agent.destroy();
    obey(agent.on('error', drop)).catch(drop);
  });
  await Promise.race([replaced.opened, listenUntilDismissed(control, dir, RESOLVER_SOCKET)]);
  // A successor takes the socket away before the agent has its receipt.
  await handing;
  await server.retire();
  process.exit(0);
}
