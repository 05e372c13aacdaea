import { parseRegistryList } from '../../core/engine/image-reference.ts';
import { parseAuditDays } from '../../core/protocol/audit.ts';
import { WORK_CONCURRENCY } from '../../core/util/concurrency.ts';
import type { DeployedVariable } from '../../functions/handlers/lambda/environment.ts';
import { API_TIMEOUT_SECONDS, CONSUMER_TIMEOUT_SECONDS } from '../../functions/handlers/lambda/time-limit.ts';
import { parseAddressPool } from '../../functions/networks/address-pool.ts';
import { buildDashboard } from './dashboard.ts';
import type { NodeQueues, WorkQueues } from './queues.ts';
import type { Tables } from './tables.ts';

type Name = 'Api' | 'Stream' | 'Work' | 'Sweep';
export type Functions = Record<Name, sst.aws.Function>;

/** Lambda bills memory for the whole of a call, and nearly all of the API's are heartbeats that wait on a table. */
export const MEMORY_MB: Record<Name, number> = { Api: 768, Stream: 1024, Work: 1024, Sweep: 1024 };

interface Resources {
  tables: Tables;
  queues: WorkQueues;
  nodeQueues: NodeQueues;
  clusterKey: $util.Output<string>;
  firstAdminSecret: $util.Output<string>;
}

interface Permission {
  actions: string[];
  resources: $util.Input<string>[];
}

/** A transaction needs no action of its own: IAM judges each of its parts. */
const TABLE_ACTIONS = ['GetItem', 'BatchGetItem', 'Query', 'PutItem', 'DeleteItem', 'ConditionCheckItem'];

export function createFunctions(resources: Resources): Functions {
  const { tables, queues, nodeQueues } = resources;
  const streamArn = tables.state.nodes.table.streamArn;
  const ofControllers: Permission[] = [
    { actions: ['sqs:SendMessage'], resources: [queues.work.arn] },
    { actions: ['sqs:SendMessage', 'sqs:DeleteQueue'], resources: [nodeQueues.arnPattern] },
  ];

  const Api = createFunction('Api', resources, {
    permissions: [
      { actions: ['sqs:CreateQueue', 'sqs:TagQueue', 'sqs:SendMessage'], resources: [nodeQueues.arnPattern] },
      // For backups, and to rotate the cluster key.
      { actions: ['dynamodb:Scan'], resources: [tables.state.arn, tables.auxiliary.arn] },
      { actions: ['ssm:PutParameter', 'ssm:DeleteParameter'], resources: [keyParametersOf(tables).arnPattern] },
      { actions: ['sts:AssumeRole'], resources: [nodeQueues.role.arn] },
      // For the quota of concurrency, which belongs to no resource.
      { actions: ['lambda:GetAccountSettings'], resources: ['*'] },
    ],
    copyFiles: buildDashboard(),
    streaming: true,
    timeout: `${API_TIMEOUT_SECONDS} seconds`,
    transform: { role: { tags: nodeQueues.issuerTags } },
  });

  const Stream = createFunction('Stream', resources, {
    permissions: [
      ...ofControllers,
      {
        actions: [
          'dynamodb:DescribeStream',
          'dynamodb:GetRecords',
          'dynamodb:GetShardIterator',
          'dynamodb:ListStreams',
        ],
        resources: [streamArn],
      },
      { actions: ['sqs:SendMessage'], resources: [queues.deadLetters.arn] },
    ],
  });
  new aws.lambda.EventSourceMapping('StreamSource', {
    eventSourceArn: streamArn,
    functionName: Stream.arn,
    // LATEST would miss what is written while this mapping is being made or changed.
    startingPosition: 'TRIM_HORIZON',
    batchSize: 100,
    parallelizationFactor: 1,
    functionResponseTypes: ['ReportBatchItemFailures'],
    bisectBatchOnFunctionError: true,
    // Unbounded, one bad batch would hold up its shard for a day. The sweep repairs what is given up on.
    maximumRetryAttempts: 5,
    maximumRecordAgeInSeconds: 3600,
    destinationConfig: { onFailure: { destinationArn: queues.deadLetters.arn } },
  });

  const Work = createFunction('Work', resources, {
    permissions: [
      ...ofControllers,
      { actions: ['sqs:ReceiveMessage', 'sqs:DeleteMessage', 'sqs:GetQueueAttributes'], resources: [queues.work.arn] },
    ],
  });
  new aws.lambda.EventSourceMapping('WorkSource', {
    eventSourceArn: queues.work.arn,
    functionName: Work.arn,
    batchSize: 10,
    // Otherwise a burst of timers could take all of a small account's concurrency from the heartbeats.
    scalingConfig: { maximumConcurrency: workConcurrency(process.env.STARLING_WORK_CONCURRENCY) },
    // Any window at all can hold a timer back for 20 s.
    maximumBatchingWindowInSeconds: 0,
    functionResponseTypes: ['ReportBatchItemFailures'],
  });
  // A timer sets the next timer, which Lambda would take for a runaway loop and end after about 16.
  new aws.lambda.FunctionRecursionConfig('WorkRecursion', { functionName: Work.name, recursiveLoop: 'Allow' });

  // The next sweep is only a minute away, so a failed one is not repeated.
  const Sweep = createFunction('Sweep', resources, { permissions: ofControllers, timeout: '5 minutes', retries: 0 });
  new sst.aws.CronV2('EveryMinute', { schedule: 'rate(1 minute)', function: Sweep.arn });

  return { Api, Stream, Work, Sweep };
}

/** Lambda's own three lines for each invocation would be nearly all of the log. Its warnings and timeouts stay. */
function quietenPlatform(args: aws.lambda.FunctionArgs): undefined {
  args.loggingConfig = $output(args.loggingConfig).apply((config) => ({
    ...config,
    logFormat: 'JSON',
    systemLogLevel: 'WARN',
    applicationLogLevel: 'DEBUG',
  }));
}

function createFunction(
  name: Name,
  { tables, queues, nodeQueues, clusterKey, firstAdminSecret }: Resources,
  own: Omit<sst.aws.FunctionArgs, 'handler' | 'permissions'> & { permissions: Permission[] },
): sst.aws.Function {
  // Read here, so that a mistake stops the deployment and not the functions.
  const pool = parseAddressPool(
    process.env.STARLING_DEFAULT_ADDR_POOL,
    process.env.STARLING_DEFAULT_ADDR_POOL_MASK_LENGTH,
  );
  const environment: Record<DeployedVariable, $util.Input<string>> = {
    STARLING_STAGE: $app.stage,
    STARLING_STATE_TABLE: tables.state.name,
    STARLING_CHATTER_TABLE: tables.auxiliary.name,
    STARLING_WORK_QUEUE_URL: queues.work.url,
    STARLING_NODE_QUEUE_PREFIX: nodeQueues.prefix,
    STARLING_NODE_ROLE_ARN: nodeQueues.role.arn,
    STARLING_CLUSTER_KEY: clusterKey,
    STARLING_KEY_PARAMETERS: keyParametersOf(tables).path,
    STARLING_DEFAULT_ADDR_POOL: pool.ranges.join(','),
    STARLING_DEFAULT_ADDR_POOL_MASK_LENGTH: `${pool.subnetSize}`,
    // Whichever function runs first founds the cluster.
    STARLING_FIRST_ADMIN_SECRET: firstAdminSecret,
    STARLING_AUDIT_DAYS: `${parseAuditDays(process.env.STARLING_AUDIT_DAYS)}`,
    STARLING_ALLOW_REGISTRY: parseRegistryList(process.env.STARLING_ALLOW_REGISTRY ?? '').join(','),
  };
  return new sst.aws.Function(`${name}Handler`, {
    handler: `functions/handlers/${name.toLowerCase()}.handler`,
    runtime: 'nodejs24.x',
    architecture: 'arm64',
    memory: `${MEMORY_MB[name]} MB`,
    timeout: `${CONSUMER_TIMEOUT_SECONDS} seconds`,
    logging: { retention: '1 month', format: 'json' },
    environment,
    ...own,
    transform: { ...own.transform, function: quietenPlatform },
    permissions: [
      {
        actions: TABLE_ACTIONS.map((action) => `dynamodb:${action}`),
        resources: [tables.state.arn, tables.auxiliary.arn],
      },
      { actions: ['ssm:GetParameter'], resources: [keyParametersOf(tables).arnPattern] },
      ...own.permissions,
    ],
  });
}

/**
 * Where the API puts the keys that replace the first. They are no resources of the deployment, which would reset them.
 * The path has the table's name, so that a stage which is removed and deployed again takes up none of them.
 */
function keyParametersOf({ auxiliary }: Tables): Record<'path' | 'arnPattern', $util.Output<string>> {
  const path = $interpolate`/starling/cluster-keys/${auxiliary.name}`;
  const { partition } = aws.getPartitionOutput();
  const { accountId } = aws.getCallerIdentityOutput();
  const { region } = aws.getRegionOutput();
  return { path, arnPattern: $interpolate`arn:${partition}:ssm:${region}:${accountId}:parameter${path}/*` };
}

function workConcurrency(given: string | undefined): number {
  const limit = Number(given || WORK_CONCURRENCY);
  if (Number.isInteger(limit) && limit >= WORK_CONCURRENCY && limit <= 1000) return limit;
  throw new Error(`STARLING_WORK_CONCURRENCY is "${given}"; give a whole number from ${WORK_CONCURRENCY} to 1000`);
}
