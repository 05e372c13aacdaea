import { createSocket } from 'node:dgram';
import { readFile } from 'node:fs/promises';
import { connect, isIP, isIPv6 } from 'node:net';
import type { Clock } from '../../../core/util/clock.ts';
import type { Transport } from './answers.ts';
import { framed, onMessages } from './framing.ts';

/** The engine waits four seconds for us, which leaves time for a second server. */
const TIMEOUT_MS = 1_800;
const HEADER_BYTES = 12;
const UNHELPFUL_CODES = [2, 5];

export interface Upstream {
  address: string;
  port: number;
}

/** With none listed, a resolver asks the host itself. */
export async function hostResolvers(path = '/etc/resolv.conf'): Promise<Upstream[]> {
  const content = await readFile(path, 'utf8').catch(() => '');
  const listed = [...content.matchAll(/^\s*nameserver\s+([^\s#;]+)/gm)].flatMap(([, address = '']) =>
    isIP(address) ? [address] : [],
  );
  return (listed.length > 0 ? listed : ['127.0.0.1']).map((address) => ({ address, port: 53 }));
}

/** Passes a query on as it is, to each server in turn until one has an answer. */
export async function forward(
  clock: Clock,
  query: Buffer,
  transport: Transport,
  servers: Upstream[],
): Promise<Buffer | undefined> {
  for (const server of servers) {
    const reply = await ask(clock, query, transport, server);
    if (reply !== undefined && !UNHELPFUL_CODES.includes(reply.readUInt8(3) & 0xf)) return reply;
  }
  return undefined;
}

type Listener = (reply?: Buffer) => void;

async function ask(clock: Clock, query: Buffer, transport: Transport, server: Upstream): Promise<Buffer | undefined> {
  const cleanUps: (() => void)[] = [];
  const reply = await new Promise<Buffer | undefined>((resolve) => {
    const listener: Listener = (message) => {
      const isOurs = message && message.length >= HEADER_BYTES && message.readUInt16BE(0) === query.readUInt16BE(0);
      if (message === undefined || isOurs) resolve(message);
    };
    cleanUps.push(
      clock.after(TIMEOUT_MS, listener),
      (transport === 'udp' ? overUdp : overTcp)(query, server, listener),
    );
  });
  for (const cleanUp of cleanUps) cleanUp();
  return reply;
}

/** A socket for each query gives each a port that a forger must guess. */
function overUdp(query: Buffer, { address, port }: Upstream, listener: Listener): () => void {
  const socket = createSocket(isIPv6(address) ? 'udp6' : 'udp4');
  socket.on('error', () => listener()).on('message', (message) => listener(message));
  socket.on('connect', () => socket.send(query)).connect(port, address);
  return () => socket.close();
}

function overTcp(query: Buffer, { address, port }: Upstream, listener: Listener): () => void {
  const socket = connect(port, address);
  socket.on('error', () => listener()).on('close', () => listener());
  onMessages(socket, listener);
  socket.write(framed(query));
  return () => socket.destroy();
}
