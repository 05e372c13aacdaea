import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { SQSClient } from '@aws-sdk/client-sqs';
import { STSClient } from '@aws-sdk/client-sts';
import { destination, pino } from 'pino';
import { parseRegistryList } from '../../../core/engine/image-reference.ts';
import { parseAuditDays } from '../../../core/protocol/audit.ts';
import { systemClock as clock } from '../../../core/util/clock.ts';
import { secureRandom as random } from '../../../core/util/ids.ts';
import type { AppContext } from '../../app/context.ts';
import { createContext } from '../../app/context.ts';
import { ParameterKeyring } from '../../keys/parameter-keyring.ts';
import { parseAddressPool } from '../../networks/address-pool.ts';
import { systemDialler } from '../../outbound/dialler.ts';
import { SqsQueues } from '../../queues/sqs-queues.ts';
import { TimerNotes } from '../../queues/timer-notes.ts';
import { DynamoTable } from '../../store/adapters/dynamo-table.ts';
import { Store } from '../../store/store.ts';
import { readEnvironment } from './environment.ts';
import { countingErrors, type Measure, metricLines } from './metrics.ts';
import { MAX_STREAM_MS } from './time-limit.ts';

/** Each heartbeat is a paid invocation, so they are further apart than Swarm's. */
const HEARTBEAT_MS = 20_000;

/** Makes a value once for each warm process. A failure is not kept: the next invocation tries again. */
export function perProcess<T>(make: () => Promise<T>): () => Promise<T> {
  let made: Promise<T> | undefined;
  return () => {
    made ??= make().catch((error: unknown) => {
      made = undefined;
      throw error;
    });
    return made;
  };
}

export const awsContext: () => Promise<AppContext & { measure: Measure }> = perProcess(async () => {
  const environment = readEnvironment(process.env);
  const clientOptions = {
    region: environment.AWS_REGION,
    maxAttempts: 5,
    // By default the SDK waits for ever, and a connection may have died while the process was frozen.
    requestHandler: { connectionTimeout: 3000, requestTimeout: 8000, throwOnRequestTimeout: true },
  };
  const client = new DynamoDBClient(clientOptions);
  // Written at once, as the process may be frozen at any moment. `console` would wrap each line in Lambda's own JSON.
  const output = destination({ sync: true });
  const measure: Measure = (name, samples) => {
    for (const line of metricLines(environment.STARLING_STAGE, clock.now(), name, samples)) output.write(line);
  };
  const log = pino(
    { level: environment.STARLING_LOG_LEVEL, base: null, formatters: { level: (level) => ({ level }) } },
    output,
  );
  const onConflict = (): void => measure('Conflicts', [1]);
  const auxiliary = new DynamoTable({ client, name: environment.STARLING_CHATTER_TABLE, clock, random });
  const context = await createContext({
    state: new DynamoTable({ client, name: environment.STARLING_STATE_TABLE, clock, random, onConflict }),
    auxiliary,
    queues: new SqsQueues({
      sqs: new SQSClient(clientOptions),
      sts: new STSClient(clientOptions),
      timers: new TimerNotes(new Store(auxiliary, random), clock),
      region: environment.AWS_REGION,
      workQueueUrl: environment.STARLING_WORK_QUEUE_URL,
      nodeQueuePrefix: environment.STARLING_NODE_QUEUE_PREFIX,
      nodeRoleArn: environment.STARLING_NODE_ROLE_ARN,
    }),
    keyring: new ParameterKeyring({
      firstKey: Buffer.from(environment.STARLING_CLUSTER_KEY, 'base64'),
      path: environment.STARLING_KEY_PARAMETERS,
      region: environment.AWS_REGION,
      endpoint: process.env.AWS_ENDPOINT_URL,
      credentials: client.config.credentials,
    }),
    dialler: systemDialler,
    clock,
    random,
    log: countingErrors(log, measure),
    settings: {
      backend: 'aws',
      pin: undefined,
      maxStreamMs: MAX_STREAM_MS,
      allowedRegistries: parseRegistryList(environment.STARLING_ALLOW_REGISTRY),
      addressPool: parseAddressPool(
        environment.STARLING_DEFAULT_ADDR_POOL,
        environment.STARLING_DEFAULT_ADDR_POOL_MASK_LENGTH,
      ),
      auditDays: parseAuditDays(environment.STARLING_AUDIT_DAYS),
      heartbeatMs: HEARTBEAT_MS,
      firstAdminSecret: environment.STARLING_FIRST_ADMIN_SECRET,
    },
  });
  return { ...context, measure };
});
