import dns, { type Answer, type Packet, type Question } from 'dns-packet';
import { isDefined } from '../../../core/util/collections.ts';
import type { Random } from '../../../core/util/ids.ts';
import { isWithin } from '../addresses.ts';
import type { Asker } from './zones.ts';

export type Transport = 'tcp' | 'udp';

/** A reply, or what to reply should no resolver of the host's answer, or nothing for what is not a query. */
export type Verdict = { reply: Buffer } | { forwardOrElse: Buffer } | undefined;

const CODES = { ok: 0, failure: 2, noSuchName: 3, notImplemented: 4, refused: 5 };
const OPCODE_BITS = 0x7800;
/** Short, because tasks come and go. */
const TTL_SECONDS = 5;
const CLASSIC_BYTES = 512;
const LONGEST_BYTES = { udp: 1232, tcp: 65_535 };
const ANSWER_COUNT_AT = 6;
/** An A record up to its address, named by a pointer to the question. dns-packet would spell the name out each time. */
const RECORD_HEAD = Buffer.from([0xc0, 12, 0, 1, 0, 1, 0, 0, 0, TTL_SECONDS, 0, 4]);
const RECORD_BYTES = RECORD_HEAD.length + 4;

/** Takes any bytes at all. */
export function answer(message: Buffer, asker: Asker, transport: Transport, random: Random): Verdict {
  try {
    const query = dns.decode(message);
    const [question, ...others] = query.questions ?? [];
    if (query.type !== 'query' || question === undefined) return undefined;
    if (others.length > 0 || (query.flags ?? 0) & OPCODE_BITS) return { reply: encode(query, CODES.notImplemented) };
    const reply = answerLocally(query, question, asker, transport, random);
    if (reply !== undefined) return { reply };
    // On a refusal the engine tries the container's next server, if it has one, from inside the container.
    return asker.mayRecurse ? { forwardOrElse: encode(query, CODES.failure) } : { reply: encode(query, CODES.refused) };
  } catch {
    return undefined;
  }
}

/** Throws for what is not a DNS message. */
export function nameAskedIn(message: Buffer): string {
  return dns.decode(message).questions?.[0]?.name ?? '';
}

function answerLocally(
  query: Packet,
  question: Question,
  { zones, isUdpOnly }: Asker,
  transport: Transport,
  random: Random,
): Buffer | undefined {
  const name = question.name.toLowerCase();
  const reversed = /^(.*)\.in-addr\.arpa$/.exec(name)?.[1]?.split('.').reverse().join('.') ?? '';
  const home = zones.find(({ view }) => isWithin(reversed, view.subnet));
  if (home !== undefined) {
    const data = home.nameOf(reversed);
    if (data === undefined) return encode(query, CODES.noSuchName);
    const pointer: Answer = { type: 'PTR', name: question.name, ttl: TTL_SECONDS, data };
    return encode(query, CODES.ok, question.type === 'PTR' ? [pointer] : []);
  }

  const found = zones.map((zone) => zone.addressesOf(name)).filter(isDefined);
  if (found.length === 0) return undefined;
  const addresses = found.find(({ length }) => length > 0);
  if (addresses === undefined) return encode(query, CODES.noSuchName);
  if (question.type !== 'A') return encode(query, CODES.ok);
  const first = random(addresses.length);
  const inTurn = [...addresses.slice(first), ...addresses.slice(0, first)];
  // A truncated reply holds as many as fit, for the clients that never try TCP.
  const room = Math.floor((sizeLimit(query, transport) - encode(query, CODES.ok).length) / RECORD_BYTES);
  return withAddresses(query, inTurn.slice(0, room), inTurn.length > room && !isUdpOnly);
}

function sizeLimit({ additionals = [] }: Packet, transport: Transport): number {
  if (transport === 'tcp') return LONGEST_BYTES.tcp;
  const offered = additionals.flatMap((record) => (record.type === 'OPT' ? [record.udpPayloadSize] : []));
  return Math.min(LONGEST_BYTES.udp, Math.max(CLASSIC_BYTES, ...offered));
}

function withAddresses(query: Packet, addresses: string[], isTruncated: boolean): Buffer {
  const head = encode(query, isTruncated ? dns.TRUNCATED_RESPONSE : CODES.ok);
  head.writeUInt16BE(addresses.length, ANSWER_COUNT_AT);
  const records = addresses.flatMap((address) => [RECORD_HEAD, Buffer.from(address.split('.').map(Number))]);
  return Buffer.concat([head, ...records]);
}

function encode({ id, flags = 0, questions = [] }: Packet, outcome: number, answers: Answer[] = []): Buffer {
  const echoed = flags & (dns.RECURSION_DESIRED | OPCODE_BITS);
  const all = echoed | dns.RECURSION_AVAILABLE | outcome;
  return dns.encode({ type: 'response', id, flags: all, questions: questions.slice(0, 1), answers });
}
