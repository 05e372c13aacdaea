import { Exchange, type ExchangeReply } from '../../../core/protocol/tunnel/messages.ts';
import { RELAY_WINDOW } from '../../../core/protocol/tunnel/relay-caller.ts';
import { RelayWire } from '../../../core/protocol/tunnel/relay-wire.ts';
import { PATIENCE_MS } from '../../../core/protocol/tunnel/stream-protocol.ts';
import { groupBy } from '../../../core/util/collections.ts';
import { readBody } from '../../http/body.ts';
import { ApiError, badRequest } from '../../http/errors.ts';
import { streamLimit } from '../../http/stream-places.ts';
import type { Context } from '../../runtime/context.ts';
import { retrying, type Stored } from '../../store/store.ts';
import { endKey, frameKey, placeOfFrame, type RelayEnd, relayEnds } from './records.ts';
import { type End, noSuchTunnel, otherSide, type Side, type Tunnels } from './tunnels.ts';

/** An end that lives sends pulses, and each renews its record. */
const ABANDONED_MS = 2 * PATIENCE_MS;
const KEPT_MS = 10 * 60_000;
/** A tunnel holds no function between its calls, so several share the room of one stream. */
const TUNNELS_PER_STREAM = 4;
const SIDES = ['client', 'node'] as const;

/** For a backend that cannot upgrade a connection: numbered, sealed frames pass through the auxiliary table. */
export const relayedTunnels: Tunnels = {
  transport: 'relay',
  async create(context, id, owners) {
    await makeRoom(context);
    const seenAt = context.clock.now();
    await context.auxiliary.write((commit) => {
      for (const side of SIDES) {
        commit.overwrite(endKey(id, side), { owner: owners[side], sent: 0, taken: 0, seenAt }, seenAt + KEPT_MS);
      }
    });
  },
  serve: async (context, end, c) => c.json(await relay(context, end, (await readBody(c.req, Exchange)).value)),
  wire: (context, end) => new RelayWire((exchange) => relay(context, end, exchange), context.clock),
};

async function makeRoom(context: Context): Promise<void> {
  const now = context.clock.now();
  let open = 0;
  for (const [id, ends] of groupBy(await context.auxiliary.list(relayEnds), ({ ref }) => ref.sk.replace(/#.*/, ''))) {
    if (ends.every(({ value }) => now - value.seenAt > ABANDONED_MS)) await remove(context, id, ends);
    else if (!ends.some(({ value }) => value.hasLeft)) open++;
  }
  const limit = TUNNELS_PER_STREAM * (await streamLimit(context));
  if (open < limit) return;
  throw new ApiError(
    429,
    `this cluster serves ${limit} tunnels to its nodes at once, to leave room for heartbeats, and all are in use; ` +
      'end a session, or raise Lambda\'s "Concurrent executions" in the Service Quotas of the AWS account',
  );
}

function relay(context: Context, end: End, exchange: Exchange): Promise<ExchangeReply> {
  const { id, side, owner } = end;
  return retrying(context, async () => {
    const [own, other] = await readEnds(context, id, side);
    if (own?.value.owner !== owner || !other) throw noSuchTunnel();
    if (exchange.taken > other.value.sent) throw badRequest('more frames were taken than have been sent');
    const [saved, frames] = await Promise.all([
      save(context, end, own, other.value, exchange),
      exchange.isLast ? [] : readFrames(context, id, otherSide(side), exchange.taken, other.value.sent),
    ]);
    // Read again, so that of two that leave together at least one sees it.
    const latest = exchange.isLast ? await context.auxiliary.get(other.ref) : undefined;
    if (latest?.value.hasLeft) await remove(context, id, [saved, latest]);
    return { frames, taken: other.value.taken, isOver: other.value.hasLeft === true };
  });
}

async function readEnds({ auxiliary }: Context, id: string, side: Side): Promise<(Stored<RelayEnd> | undefined)[]> {
  const ends = await auxiliary.list(relayEnds.startingWith(`${id}#`));
  return [side, otherSide(side)].map((each) => ends.find(({ ref }) => ref.sk === endKey(id, each).sk));
}

/** A call that only asks for news writes nothing. */
async function save(
  context: Context,
  { id, side }: End,
  own: Stored<RelayEnd>,
  other: RelayEnd,
  { taken, frame, isLast }: Exchange,
): Promise<Stored<RelayEnd>> {
  const { auxiliary, clock, keys } = context;
  const seenAt = clock.now();
  const next: RelayEnd = { ...own.value, taken: Math.max(taken, own.value.taken), seenAt };
  if (isLast) next.hasLeft = true;
  if (frame && frame.number >= next.sent && !other.hasLeft) {
    const { number, data } = frame;
    if (number > next.sent || number - other.taken >= RELAY_WINDOW) throw badRequest(`frame ${number} is out of turn`);
    const slot = frameKey(id, side, number % RELAY_WINDOW);
    await keys.sealing({ kind: 'tunnel', id }, (seal) => {
      const sealed = seal(placeOfFrame(side, number), Buffer.from(data, 'base64'));
      return auxiliary.write((commit) => commit.overwrite(slot, sealed, seenAt + KEPT_MS));
    });
    next.sent++;
  }
  const isNews = isLast || next.sent > own.value.sent || next.taken - own.value.taken >= RELAY_WINDOW / 2;
  return isNews ? auxiliary.write((commit) => commit.update(own, next, seenAt + KEPT_MS)) : own;
}

async function readFrames(context: Context, id: string, side: Side, from: number, to: number): Promise<string[]> {
  const numbers = Array.from({ length: Math.min(to - from, RELAY_WINDOW) }, (_, at) => from + at);
  const stored = await context.auxiliary.getMany(numbers.map((number) => frameKey(id, side, number % RELAY_WINDOW)));
  const frames = numbers.map(async (number, at) => {
    const data = await context.keys.unseal({ kind: 'tunnel', id }, placeOfFrame(side, number), stored[at]?.value ?? '');
    if (!data) throw badRequest(`frame ${number} is no longer held`);
    return data.toString('base64');
  });
  return Promise.all(frames);
}

/** One by one, as a transaction costs double. */
async function remove({ auxiliary }: Context, id: string, ends: Stored<RelayEnd>[]): Promise<void> {
  const keys = ends.flatMap(({ ref, value }) => {
    const side = ref.sk === endKey(id, 'client').sk ? 'client' : 'node';
    return [ref, ...Array.from({ length: Math.min(value.sent, RELAY_WINDOW) }, (_, slot) => frameKey(id, side, slot))];
  });
  await Promise.all(keys.map((key) => auxiliary.write((commit) => commit.clear(key))));
}
