import { expect, test } from 'vitest';
import { startDynamoDb } from '../../support/aws/dynamodb-lab.ts';
import { describeInLab, Lab } from '../../support/lab/index.ts';
import { Deploying, detail, outcomes, secretNames } from '../../support/sim/deploying.ts';
import { onDynamoDb, onEmbedded, recordCalls, recordRollout } from '../../support/sim/recorded-rollout.ts';

/** Two releases that rotate a secret, a rollback, and the stack's removal. */
async function deployAndRemove(cluster) {
  const { docker } = cluster;
  await cluster.addNode();
  const first = await new Deploying(cluster).all('one');
  await new Deploying(cluster).all('two');
  const rollback = new Deploying(cluster);
  await rollback.lock();
  await rollback.begin();
  await rollback.serve(await rollback.rotate({ ID: first }));
  await rollback.unlock();
  expect(await outcomes(docker)).toEqual(['1 succeeded', '2 succeeded', '3 interrupted']);
  expect((await detail(docker, 3)).Stack.Secrets[0].ID).toBe(first);
  await docker.ok('DELETE', '/services/shop_web');
  await cluster.advance(2);
  expect([await outcomes(docker), await secretNames(docker)]).toEqual([[], ['shop_db']]);
}

function suite(): void {
  test.for([
    // More slots than one group holds.
    { what: 'a rollout', record: (open) => recordRollout(open, { nodes: 3, replicas: 30 }) },
    { what: 'a series of deploys', record: (open) => recordCalls(open, deployAndRemove) },
  ])(
    '$what makes the same table calls, and gets the same answers, as on the embedded backend',
    async ({ record }, context) => {
      const lab = await Lab.create();
      context.onTestFinished(() => lab.close());
      const [expected, clientOptions] = await Promise.all([record(onEmbedded), startDynamoDb(lab)]);
      const calls = await record(onDynamoDb(clientOptions));
      for (const [at, call] of calls.entries()) expect(call, `call ${at}`).toEqual(expected[at]);
      expect(calls).toHaveLength(expected.length);
    },
  );
}

describeInLab('on DynamoDB Local', suite, ['java']);
