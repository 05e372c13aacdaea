import { expect, test } from 'vitest';
import type { LatestEvents } from '../../../core/protocol/summaries/events.ts';
import { simulate } from '../../support/sim/cluster.ts';

test('a cursor gives what is new, and reads nothing older', async () => {
  const sim = await simulate({ nodes: 0 });
  const { usage } = sim.ports.auxiliary;
  async function create(Name: string) {
    await sim.docker.ok('POST', '/configs/create', { Name, Data: 'eA==' });
    await sim.advance(30);
  }
  async function read(query: string) {
    const before = usage.readUnits;
    const reply = (await sim.docker.get(`/starling/summaries/events?type=config&${query}`)) as LatestEvents;
    return { ...reply, names: reply.Events.map(({ Attributes }) => Attributes.name), units: usage.readUnits - before };
  }
  await create('a');
  const first = await read('');
  expect(first).toMatchObject({ names: ['a'], Continues: false });
  expect(await read(`cursor=${first.Cursor}`)).toMatchObject({ names: [], Continues: true, units: 1 });

  await create('b');
  await sim.advance(120);
  await create('c');
  expect(await read(`cursor=${first.Cursor}`)).toMatchObject({ names: ['c', 'b'], Continues: true });
  expect(await read(`cursor=${first.Cursor}&limit=1`)).toMatchObject({ names: ['c'], Continues: false });
});
