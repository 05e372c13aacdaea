import { expect, test } from 'vitest';
import { STACK_LABEL } from '../../../core/protocol/stacks.ts';
import { stackServices } from '../../../functions/services/records.ts';
import { type SimCluster, simulate } from '../../support/sim/cluster.ts';

const inStack = (stack: string) => ({ Labels: { [STACK_LABEL]: stack } });

const namesIn = async ({ docker }: SimCluster, stack: string) =>
  (await docker.get('/services', { label: [`${STACK_LABEL}=${stack}`] })).map(({ Spec }) => Spec.Name).sort();

const entriesOf = async ({ context }: SimCluster) => (await context.store.list(stackServices)).map(({ ref }) => ref.sk);

test('a stack lists the services that have its label now, whatever their names', async () => {
  const cluster = await simulate();
  const stacks = { web: 'shop', db: 'shop', other: 'shop2', odd: 'shop/a b' };
  for (const [name, stack] of Object.entries(stacks)) await cluster.docker.create(name, inStack(stack));
  expect([await namesIn(cluster, 'shop'), await namesIn(cluster, 'shop/a b')]).toEqual([['db', 'web'], ['odd']]);
  expect(await namesIn(cluster, '')).toHaveLength(4);

  await cluster.docker.update('db', (spec) => Object.assign(spec, inStack('shop2')));
  expect([await namesIn(cluster, 'shop'), await namesIn(cluster, 'shop2')]).toEqual([['web'], ['db', 'other']]);
  await cluster.docker.rollBack('db');
  expect(await namesIn(cluster, 'shop')).toEqual(['db', 'web']);

  for (const name of Object.keys(stacks)) await cluster.docker.ok('DELETE', `/services/${name}`);
  await cluster.advance(20);
  expect(await entriesOf(cluster)).toEqual([]);
});

test("an earlier release's tables are listed in full until the sweep has built their index", async () => {
  const cluster = await simulate();
  await cluster.docker.create('web', inStack('shop'));
  const [entry] = await entriesOf(cluster);
  const { store, cluster: record } = cluster.context;
  const stored = await record.read();
  await store.write((commit) => {
    commit.update(stored, { ...stored.value, indexesStacks: undefined });
    commit.clear(stackServices.at(entry));
    commit.overwrite(stackServices.at('shop/00000000'), true);
  });
  await cluster.advance(10);
  expect(await namesIn(cluster, 'shop')).toEqual(['web']);

  await cluster.advance(130);
  expect([await entriesOf(cluster), (await record.read()).value.indexesStacks]).toEqual([[entry], true]);
  expect(await namesIn(cluster, 'shop')).toEqual(['web']);
});
