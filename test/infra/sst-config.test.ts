import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { z } from 'zod';
import { parseToken } from '../../core/protocol/credentials.ts';
import { readEnvironment } from '../../functions/handlers/lambda/environment.ts';
import { Process, ROOT } from '../support/lab/index.ts';
import { graphOf } from './deployment.ts';
import { installPlatform } from './graph.ts';
import type { Graph } from './graph-schema.ts';

const HANDLERS = ['Api', 'Stream', 'Work', 'Sweep'];
const NODE_QUEUES = `arn:aws:sqs:eu-west-1:000000000000:starling-production-node-${'?'.repeat(25)}.fifo`;

beforeAll(installPlatform);

test('the configuration type-checks', async () => {
  const command = [join(ROOT, 'node_modules/.bin/tsc'), '--project', 'infra/aws', '--pretty', 'false', '--listFiles'];
  const { stdout } = await new Process('tsc', command, { cwd: ROOT }).finish(110_000);
  expect(stdout).toContain(join(ROOT, 'infra/aws/functions.ts'));
  // SST's components come as source, and are not written to this project's stricter rules.
  expect(stdout.split('\n').filter((line) => line.includes('error TS') && !line.startsWith('.sst/'))).toEqual([]);
});

describe('a production deployment', () => {
  let graph: Graph;
  beforeAll(async () => {
    graph = await graphOf('production');
  });

  const all = (type: string) => graph.resources.filter((resource) => resource.type.endsWith(`:${type}`));
  const named = (label: string) => {
    const resource = graph.resources.find((each) => each.label === label);
    if (!resource) throw new Error(`No ${label} among ${graph.resources.map((each) => each.label).join(', ')}`);
    return resource;
  };
  const lambda = (handler: string) => named(`${handler}HandlerFunction`);
  const environmentOf = (handler: string) => {
    const { variables } = z.object({ variables: z.record(z.string(), z.string()) }).parse(lambda(handler).environment);
    return readEnvironment({ ...variables, AWS_REGION: 'eu-west-1' });
  };
  const grants = (actions: string[], resources: string[]) =>
    actions.flatMap((action) => resources.map((resource) => `${action} on ${resource}`));
  const grantsOf = (handler: string) => {
    const [{ policy }] = z
      .tuple([z.object({ policy: z.string() })])
      .parse(named(`${handler}HandlerRole`).inlinePolicies);
    const { statements }: { statements: { actions: string[]; resources: string[] }[] } = JSON.parse(policy);
    return statements.flatMap(({ actions, resources }) => grants(actions, resources)).sort();
  };

  test('has two protected tables, and a stream on the state alone', () => {
    expect(graph.app).toMatchObject({ protect: true, removal: 'retain' });
    expect(all('Table')).toHaveLength(2);
    for (const table of all('Table')) {
      expect(table).toMatchObject({
        hashKey: 'pk',
        rangeKey: 'sk',
        billingMode: 'PAY_PER_REQUEST',
        pointInTimeRecovery: { enabled: true },
        deletionProtectionEnabled: true,
        ttl: { attributeName: 'expiresAt', enabled: true },
      });
    }
    expect(named('StateTable')).toMatchObject({ streamEnabled: true, streamViewType: 'NEW_AND_OLD_IMAGES' });
    expect(named('ChatterTable').streamEnabled).toBeFalsy();
  });

  test.each(HANDLERS)('runs the %s function on arm64, with the environment that it asks for', (handler) => {
    expect(lambda(handler)).toMatchObject({ architectures: ['arm64'], runtime: 'nodejs24.x' });
    expect(named(`${handler}HandlerLogGroup`).retentionInDays).toBe(30);
    expect(lambda(handler).loggingConfig).toMatchObject({
      logGroup: named(`${handler}HandlerLogGroup`).name,
      logFormat: 'JSON',
      systemLogLevel: 'WARN',
    });
    expect(environmentOf(handler)).toMatchObject({
      STARLING_STAGE: 'production',
      STARLING_STATE_TABLE: named('StateTable').name,
      STARLING_CHATTER_TABLE: named('ChatterTable').name,
      STARLING_WORK_QUEUE_URL: named('WorkQueue').url,
      STARLING_NODE_ROLE_ARN: named('NodeRole').arn,
      STARLING_NODE_QUEUE_PREFIX: 'starling-production-node-',
      STARLING_CLUSTER_KEY: named('ClusterKey').base64,
    });
  });

  test('serves the API, and nothing else, on a streaming URL without CORS', () => {
    const url = { functionName: lambda('Api').name, invokeMode: 'RESPONSE_STREAM', authorizationType: 'NONE' };
    expect(all('FunctionUrl')).toMatchObject([url]);
    expect(all('FunctionUrl')[0]).not.toHaveProperty('cors');
    expect(all('Permission')).toMatchObject([
      { function: lambda('Api').name, action: 'lambda:InvokeFunctionUrl' },
      { function: lambda('Api').name, action: 'lambda:InvokeFunction', invokedViaFunctionUrl: true },
    ]);
  });

  test('makes the URL and its permissions one after another, and as the resources that the first release made', () => {
    const chain = ['Url', 'PublicFunctionUrlAccess', 'InvokeFunction'].map((name) => named(`ApiHandler${name}`));
    // Pulumi replaces a resource whose URN changes, and a new URL would cut every node off.
    expect(chain.map(({ urn }) => String(urn).split('::').slice(2).join('::'))).toEqual([
      'sst:aws:Function$aws:lambda/functionUrl:FunctionUrl::ApiHandlerUrl',
      'sst:aws:Function$aws:lambda/permission:Permission::ApiHandlerPublicFunctionUrlAccess',
      'sst:aws:Function$aws:lambda/permission:Permission::ApiHandlerInvokeFunction',
    ]);
    expect(chain[1]?.after).toContain(chain[0]?.urn);
    expect(chain[2]?.after).toContain(chain[1]?.urn);
  });

  test('reads the stream from its start, and gives up on a bad batch', () => {
    const { streamArn } = named('StateTable');
    expect(all('EventSourceMapping').filter(({ eventSourceArn }) => eventSourceArn === streamArn)).toMatchObject([
      {
        functionName: lambda('Stream').arn,
        startingPosition: 'TRIM_HORIZON',
        functionResponseTypes: ['ReportBatchItemFailures'],
        maximumRetryAttempts: 5,
        parallelizationFactor: 1,
        destinationConfig: { onFailure: { destinationArn: named('WorkDeadLettersQueue').arn } },
      },
    ]);
  });

  test('runs timers from a standard queue with dead letters, and lets only them chain', () => {
    const queue = named('WorkQueue');
    expect(queue.fifoQueue).toBe(false);
    expect(queue.visibilityTimeoutSeconds).toBeGreaterThan(Number(lambda('Work').timeout));
    expect(JSON.parse(String(queue.redrivePolicy)).deadLetterTargetArn).toBe(named('WorkDeadLettersQueue').arn);
    expect(named('WorkSource')).toMatchObject({
      eventSourceArn: queue.arn,
      functionName: lambda('Work').arn,
      functionResponseTypes: ['ReportBatchItemFailures'],
      maximumBatchingWindowInSeconds: 0,
      scalingConfig: { maximumConcurrency: 2 },
    });
    expect(all('FunctionRecursionConfig')).toMatchObject([
      { functionName: lambda('Work').name, recursiveLoop: 'Allow' },
    ]);
  });

  test('sweeps each minute', () => {
    expect(all('Schedule')).toMatchObject([
      { scheduleExpression: 'rate(1 minute)', target: { arn: lambda('Sweep').arn } },
    ]);
  });

  test('grants each function exactly what it needs', () => {
    const dynamodb = (...actions: string[]) => actions.map((action) => `dynamodb:${action}`);
    const tables = grants(dynamodb('GetItem', 'BatchGetItem', 'Query', 'PutItem', 'DeleteItem', 'ConditionCheckItem'), [
      named('StateTable').arn,
      named('ChatterTable').arn,
    ]);
    const keys = `arn:aws:ssm:eu-west-1:000000000000:parameter/starling/cluster-keys/${named('ChatterTable').name}/*`;
    const controllers = [
      ...tables,
      `ssm:GetParameter on ${keys}`,
      ...grants(['sqs:SendMessage'], [named('WorkQueue').arn, NODE_QUEUES]),
      `sqs:DeleteQueue on ${NODE_QUEUES}`,
    ];
    const expected = {
      Api: [
        ...tables,
        ...grants(['sqs:CreateQueue', 'sqs:TagQueue', 'sqs:SendMessage'], [NODE_QUEUES]),
        ...grants(['dynamodb:Scan'], [named('StateTable').arn, named('ChatterTable').arn]),
        ...grants(['ssm:GetParameter', 'ssm:PutParameter', 'ssm:DeleteParameter'], [keys]),
        `sts:AssumeRole on ${named('NodeRole').arn}`,
        'lambda:GetAccountSettings on *',
      ],
      Stream: [
        ...controllers,
        ...grants(dynamodb('DescribeStream', 'GetRecords', 'GetShardIterator', 'ListStreams'), [
          String(named('StateTable').streamArn),
        ]),
        `sqs:SendMessage on ${named('WorkDeadLettersQueue').arn}`,
      ],
      Work: [
        ...controllers,
        ...grants(['sqs:ReceiveMessage', 'sqs:DeleteMessage', 'sqs:GetQueueAttributes'], [named('WorkQueue').arn]),
      ],
      Sweep: controllers,
    };
    for (const [handler, needs] of Object.entries(expected)) expect(grantsOf(handler), handler).toEqual(needs.sort());
  });

  test("lets only the API take the node role, which only reads nodes' queues", () => {
    expect(JSON.parse(String(named('NodeRolePolicy').policy)).Statement).toEqual([
      { Effect: 'Allow', Action: ['sqs:ReceiveMessage', 'sqs:DeleteMessage'], Resource: NODE_QUEUES },
    ]);
    expect(JSON.parse(String(named('NodeRole').assumeRolePolicy)).Statement).toEqual([
      {
        Effect: 'Allow',
        Action: 'sts:AssumeRole',
        Principal: { AWS: 'arn:aws:iam::000000000000:root' },
        Condition: { StringEquals: { 'aws:PrincipalTag/starling:issues-access-to': 'starling-production-node-' } },
      },
    ]);
    expect(all('Role').filter(({ tags }) => tags)).toMatchObject([
      { label: 'ApiHandlerRole', tags: { 'starling:issues-access-to': 'starling-production-node-' } },
    ]);
  });

  test('raises alarms for dead letters, stream lag, errors and throttling', () => {
    const alarms = all('MetricAlarm');
    const watched = alarms.map(({ metricName, dimensions }) => `${metricName} ${Object.values(Object(dimensions))}`);
    expect(watched.sort()).toEqual(
      [
        `ApproximateNumberOfMessagesVisible ${named('WorkDeadLettersQueue').name}`,
        `IteratorAge ${lambda('Stream').name}`,
        `Throttles ${lambda('Api').name}`,
        'Failures ',
      ].sort(),
    );
    for (const { alarmActions } of alarms) expect(alarmActions).toEqual([graph.outputs.alarmTopic]);

    const { namespace, metricName } = named('FailuresAlarm');
    for (const handler of HANDLERS) {
      expect(named(`${handler}Failures`)).toMatchObject({
        logGroupName: named(`${handler}HandlerLogGroup`).name,
        metricTransformation: { namespace, name: metricName, value: '1' },
      });
    }
  });

  test('prints the command to run next, with the token that the functions will accept', () => {
    const [, server, token = ''] =
      /^export STARLING_SERVER=(\S+) STARLING_TOKEN=(\S+) /.exec(String(graph.outputs.next)) ?? [];
    expect(server).toBe('https://id.lambda-url.eu-west-1.on.aws');
    const secret = environmentOf('Api').STARLING_FIRST_ADMIN_SECRET;
    expect(parseToken(token)).toEqual({ kind: 'operator', pin: undefined, secret });
  });
});

test('any other stage can be removed whole', async () => {
  const { app, resources } = await graphOf('trial');
  expect(app).toMatchObject({ protect: false, removal: 'remove' });
  const tables = resources.filter(({ type }) => type.endsWith(':Table'));
  expect(tables).toMatchObject([{ deletionProtectionEnabled: false }, { deletionProtectionEnabled: false }]);
});
