// The table calls of one simulated rollout on both backends. The units that the embedded one counts hold for AWS only
// if these are the same.
import { expect, test } from 'vitest';
import { unique } from '../../core/util/collections.ts';
import { startDynamoDb } from '../support/aws/dynamodb-lab.ts';
import { printTable } from '../support/bench/figures.ts';
import { countFlags } from '../support/bench/flags.ts';
import { Lab } from '../support/lab/index.ts';
import type { TableCall } from '../support/sim/lockstep.ts';
import { onDynamoDb, onEmbedded, recordRollout } from '../support/sim/recorded-rollout.ts';

const size = countFlags({ nodes: 10, replicas: 300 });

const kindOf = ({ table, method }: TableCall): string => `${table} ${method}`;

test('the calls of a rollout', { timeout: 30 * 60_000 }, async ({ onTestFinished }) => {
  const lab = await Lab.create();
  onTestFinished(() => lab.close());
  const runs = [await recordRollout(onEmbedded, size), await recordRollout(onDynamoDb(await startDynamoDb(lab)), size)];
  const kinds = unique(runs.flat().map(kindOf)).sort();
  printTable([
    [`${size.replicas} replicas on ${size.nodes} nodes`, 'Embedded', 'DynamoDB Local'],
    ...kinds.map((kind) => [kind, ...runs.map((calls) => calls.filter((call) => kindOf(call) === kind).length)]),
    ['All', ...runs.map((calls) => calls.length)],
  ]);
  expect(runs[1]).toEqual(runs[0]);
  console.log('The calls, their order, their arguments and their answers are the same.');
});
