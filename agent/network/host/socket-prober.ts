import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { connect } from 'node:net';
import { z } from 'zod';
import { count, text } from '../../../core/engine/scalars.ts';
import { codeOf } from '../../../platform/files.ts';
import { macOf, tunnelOf } from '../names.ts';
import { PROBE_PORT, type Prober } from '../prober.ts';
import { run } from './commands.ts';

const IP_AND_UDP_HEADERS = 28;

/** The wait is over, ARP got no answer, or a link is known to be too narrow. */
const UNANSWERED = ['ABORT_ERR', 'EHOSTUNREACH', 'EMSGSIZE'];

const Devices = z.tuple([z.object({ mtu: count })]);
/** `updated` is the seconds since the bridge last saw a frame from that MAC, rounded down. */
const Sightings = z.array(z.object({ mac: text, master: text.optional(), updated: count.optional() }));

/** Only if it is sure: a frame from just before that time may have crossed a path that has closed since. */
export function wasSeenWithin(listing: string, peerMac: string, withinMs: number): boolean {
  return Sightings.parse(JSON.parse(listing)).some(
    ({ mac, master, updated = Infinity }) =>
      mac === peerMac && master !== undefined && (updated + 1) * 1000 <= withinMs,
  );
}

function isRefusal(error: unknown): boolean {
  if (codeOf(error) === 'ECONNREFUSED') return true;
  if (UNANSWERED.includes(String(codeOf(error)))) return false;
  throw error;
}

/**
 * Probes with ordinary sockets, and needs no listener at the other end. TCP tells the time, as a kernel sends any number
 * of resets. UDP tells the size.
 */
export const socketProber: Prober = {
  async time({ from, to }, signal) {
    const socket = connect({ host: to, port: PROBE_PORT, localAddress: from });
    // Node opens the connection on the next tick, after whatever else is due.
    let began = performance.now();
    socket.once('connectionAttempt', () => {
      began = performance.now();
    });
    try {
      const isAnswered = await once(socket, 'connect', { signal }).then(() => true, isRefusal);
      return isAnswered ? performance.now() - began : undefined;
    } finally {
      socket.destroy();
    }
  },

  async carries({ from, to }, bytes, signal) {
    const socket = createSocket('udp4');
    try {
      socket.bind(0, from, () => socket.connect(PROBE_PORT, to));
      await once(socket, 'connect', { signal });
      socket.send(Buffer.alloc(bytes - IP_AND_UDP_HEADERS), (error) => error && socket.emit('error', error));
      await once(socket, 'message', { signal });
      return true;
    } catch (error) {
      return isRefusal(error);
    } finally {
      socket.on('error', () => {}).close();
    }
  },

  async mtuOf(view) {
    return Devices.parse(JSON.parse(await run('ip', ['-json', 'link', 'show', 'dev', tunnelOf(view)])))[0].mtu;
  },

  async hasHeard(view, address, withinMs) {
    const listing = await run('bridge', ['-json', '-statistics', 'fdb', 'show', 'brport', tunnelOf(view)]);
    return wasSeenWithin(listing, macOf(address), withinMs);
  },
};
