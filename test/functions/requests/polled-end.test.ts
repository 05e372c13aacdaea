import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { expect, test } from 'vitest';
import { partsOf } from '../../../core/protocol/tunnel/container-replies.ts';
import { RelayWire } from '../../../core/protocol/tunnel/relay-wire.ts';
import { TunnelStream } from '../../../core/protocol/tunnel/stream.ts';
import { WINDOW_BYTES } from '../../../core/protocol/tunnel/stream-protocol.ts';
import { JoinedTunnels } from '../../../functions/requests/tunnels/joined-tunnels.ts';
import { PolledEnd } from '../../../functions/requests/tunnels/polled-end.ts';
import { simulate } from '../../support/sim/cluster.ts';

async function setUp() {
  const sim = await simulate({ nodes: 0 });
  const [tunnels, id] = [new JoinedTunnels(), 'a'.repeat(25)];
  await tunnels.create(sim.context, id, { client: 'client', node: 'node' });
  const wire = (side) => tunnels.wire(sim.context, { id, side, owner: side });
  const left: true[] = [];
  const polled = new PolledEnd(wire('client'), sim.clock, () => left.push(true));
  return { sim, polled, left, node: new TunnelStream(wire('node'), sim.clock, 'the client') };
}

test('a client of short calls loses and repeats nothing when replies are lost', async () => {
  const { sim, polled, left, node } = await setUp();
  let calls = 0;
  const relay = async (exchange) => {
    const reply = polled.exchange(exchange);
    if (++calls % 3 === 0) throw new Error('lost');
    return reply;
  };
  const client = new TunnelStream(new RelayWire(relay, sim.clock), sim.clock, 'node n1');
  const sent = randomBytes(2 * WINDOW_BYTES + 1);
  node.pipe(node);
  client.end(sent);
  const parts = [];
  await sim.until(
    (async () => {
      for await (const part of partsOf(client)) parts.push(part);
    })(),
  );
  expect(Buffer.concat(parts).equals(sent)).toBe(true);
  await sim.advance(2);
  expect(left).toEqual([true]);
});

test('one that stops calling is forgotten, and its node is told', async () => {
  const { sim, polled, left, node } = await setUp();
  polled.exchange({ taken: 0 });
  expect(() => polled.exchange({ taken: 0, frame: { number: 1, data: '' } })).toThrow('out of turn');
  expect((await sim.until(once(node, 'error')))[0].message).toBe('the client does not answer');
  await sim.advance(30);
  expect(left).toEqual([true]);
});
