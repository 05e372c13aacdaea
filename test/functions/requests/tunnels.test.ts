import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import type { Duplex } from 'node:stream';
import { describe, expect, test, vi } from 'vitest';
import { partsOf, written } from '../../../core/protocol/tunnel/container-replies.ts';
import { RelayWire } from '../../../core/protocol/tunnel/relay-wire.ts';
import { TunnelStream } from '../../../core/protocol/tunnel/stream.ts';
import { WINDOW_BYTES } from '../../../core/protocol/tunnel/stream-protocol.ts';
import { JoinedTunnels } from '../../../functions/requests/tunnels/joined-tunnels.ts';
import { relayedTunnels } from '../../../functions/requests/tunnels/relayed-tunnels.ts';
import type { Side, Tunnels } from '../../../functions/requests/tunnels/tunnels.ts';
import { simulate } from '../../support/sim/cluster.ts';

const ID = 'a'.repeat(25);

async function all(stream: Duplex) {
  const parts = [];
  for await (const part of partsOf(stream)) parts.push(part);
  return Buffer.concat(parts);
}
const failureOf = async (stream: Duplex) => (await once(stream, 'error'))[0].message;

async function setUp(tunnels: Tunnels) {
  const sim = await simulate({ nodes: 0 });
  const { context, clock } = sim;
  await tunnels.create(context, ID, { client: 'client', node: 'node' });
  const wire = (side: Side, owner: string = side) => tunnels.wire(context, { id: ID, side, owner });
  const end = (side: Side) => new TunnelStream(wire(side), clock, side === 'client' ? 'node n1' : 'the client');
  const stored = () =>
    [...sim.storage.auxiliary.range(Buffer.of(0), Buffer.of(255))].filter(({ key }) => String(key).includes(ID));
  return { sim, wire, end, stored };
}

describe.each([
  ['joined', () => new JoinedTunnels()],
  ['relayed', () => relayedTunnels],
])('a %s tunnel', (_, adapter) => {
  test('carries bytes in order, answers after a half-close, and leaves nothing behind', async () => {
    const { sim, end, stored } = await setUp(adapter());
    const [client, node] = [end('client'), end('node')];
    const closed = Promise.all([once(client, 'close'), once(node, 'close')]);
    const sent = randomBytes(2 * WINDOW_BYTES + 1);
    client.end(sent);
    const received = await sim.until(all(node));
    await sim.advance(60);
    node.end(received);
    expect((await sim.until(all(client))).equals(sent)).toBe(true);
    await sim.until(closed);
    await sim.advance(1);
    expect(stored()).toEqual([]);
  });

  test('holds a writer back for a slow reader, who is not taken to have gone', async () => {
    const { sim, end } = await setUp(adapter());
    const [client, node] = [end('client'), end('node')];
    const part = Buffer.alloc(WINDOW_BYTES / 4);
    for (let count = 0; count < 12; count++) node.write(part);
    node.end();
    await sim.advance(120);
    expect(client.readableLength).toBe(WINDOW_BYTES);
    expect(node.writableLength).toBe(2 * WINDOW_BYTES);
    expect((await sim.until(all(client))).length).toBe(3 * WINDOW_BYTES);
  });

  test("raises one end's error at the other", async () => {
    const { sim, end } = await setUp(adapter());
    const failure = failureOf(end('client'));
    end('node')
      .on('error', () => {})
      .destroy(new Error('no such port'));
    expect(await sim.until(failure)).toBe('node n1: no such port');
  });

  test('tells the node of a client that leaves after its half-close', async () => {
    const { sim, end, stored } = await setUp(adapter());
    const [client, node] = [end('client').end(), end('node').resume()];
    await sim.advance(1);
    client.destroy();
    expect(await sim.until(failureOf(node))).toBe('the connection to the client was lost');
    expect(stored()).toEqual([]);
  });

  test('fails a write that waits for credit when the reader leaves', async () => {
    const { sim, end } = await setUp(adapter());
    const [client, node] = [end('client'), end('node').on('error', () => {})];
    const writing = written(node, Buffer.alloc(WINDOW_BYTES + 1)).catch((error) => error.message);
    await sim.advance(1);
    client.destroy();
    expect(await sim.until(writing)).toBe('the connection to the client was lost');
  });

  test('gives up on a node that never comes', async () => {
    const { sim, end } = await setUp(adapter());
    expect(await sim.until(failureOf(end('client')))).toBe('node n1 does not answer');
  });

  test('gives up on a node that falls silent', async () => {
    const { sim, end, wire } = await setUp(adapter());
    wire('node')
      .resume()
      .write(Buffer.of(4, 0, 0, 0, 0));
    expect(await sim.until(failureOf(end('client')))).toBe('node n1 has stopped answering');
  });

  test('ends a sender that goes beyond its credit', async () => {
    const { sim, end, wire } = await setUp(adapter());
    wire('node')
      .resume()
      .write(Buffer.of(0, 255, 0, 0, 0));
    expect(await sim.until(failureOf(end('client')))).toBe('node n1 sent what is no part of a tunnel');
  });

  test("does not exist for anyone but its ends' owners", async () => {
    const { sim, wire } = await setUp(adapter());
    const attempt = async () => Promise.reject((await once(wire('client', 'node'), 'error'))[0]);
    await expect(sim.until(attempt())).rejects.toThrow('the tunnel has ended');
  });
});

describe('the relay', () => {
  test('stores nothing in the clear', async () => {
    const { sim, end, stored } = await setUp(relayedTunnels);
    const typed = 'my password '.repeat(4);
    end('client').write(typed);
    await sim.advance(1);
    const texts = stored().flatMap(({ value }) => String(value).match(/[\w+/]{40,}/g) ?? []);
    expect(texts).toHaveLength(1);
    expect(Buffer.from(texts[0] ?? '', 'base64').includes('password')).toBe(false);
    expect(String(await sim.until(once(end('node'), 'data')))).toBe(typed);
  });

  test('loses and repeats nothing when calls and their replies are lost', async () => {
    const { sim } = await setUp(relayedTunnels);
    const end = (side: Side) => {
      const wire = new RelayWire(async (exchange) => {
        const fate = sim.random(5);
        if (fate === 0) throw new Error('the call was lost');
        const c = { req: { text: async () => JSON.stringify(exchange) }, json: (reply: unknown) => reply };
        const reply = await relayedTunnels.serve(sim.context, { id: ID, side, owner: side }, c as never);
        if (fate === 1) throw new Error('the reply was lost');
        return reply as never;
      }, sim.clock);
      return new TunnelStream(wire, sim.clock, side);
    };
    const [client, node, sent] = [end('client'), end('node'), randomBytes(3 * WINDOW_BYTES)];
    node.pipe(node);
    expect((await sim.until(all(client.end(sent)))).equals(sent)).toBe(true);
  });

  test('writes only its pulses while a session is quiet', async () => {
    const { sim, end } = await setUp(relayedTunnels);
    for (const side of ['client', 'node'] as const) end(side).resume();
    await sim.advance(1);
    const [commits, queries] = [vi.spyOn(sim.ports.auxiliary, 'commit'), vi.spyOn(sim.ports.auxiliary, 'query')];
    await sim.advance(50);
    // For each end: ten pulses, each a frame, its count and at times its receipt, and two polls a second.
    expect(commits.mock.calls.length).toBeLessThanOrEqual(2 * 10 * 3);
    expect(queries.mock.calls.length).toBeLessThanOrEqual(2 * (100 + 15));
  });

  test('has room for eight tunnels at a quota of 10, and clears those that were abandoned', async () => {
    const { sim, stored } = await setUp(relayedTunnels);
    const context = { ...sim.context, concurrencyQuota: async () => 10 };
    const create = (id: string) => relayedTunnels.create(context, id.repeat(25), { client: 'client', node: 'node' });
    for (const id of 'bcdefgh') await create(id);
    await expect(create('i')).rejects.toThrow('serves 8 tunnels');
    await sim.advance(31);
    await create('i');
    expect(stored()).toEqual([]);
  });
});
