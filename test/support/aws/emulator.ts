// AWS in a box: the deployment's functions over DynamoDB Local, an SQS emulator and a stand-in for STS, all set up as
// the resource graph says. `EmulatedAws` prepares its working folder, and starts it inside a network namespace.
// It prints "ready", and ends on SIGTERM or when an open standard input closes.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readFileSync } from 'node:fs';
import { createServer as createHttpServer } from 'node:http';
import { createServer } from 'node:https';
import { resolve } from 'node:path';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { DynamoDBClient, ListTablesCommand, PutItemCommand, type PutItemInput } from '@aws-sdk/client-dynamodb';
import { DynamoDBStreamsClient } from '@aws-sdk/client-dynamodb-streams';
import {
  CreateQueueCommand,
  DeleteQueueCommand,
  ListQueuesCommand,
  PurgeQueueCommand,
  SendMessageBatchCommand,
  SQSClient,
} from '@aws-sdk/client-sqs';
import type { DynamoDBBatchResponse, SQSBatchResponse } from 'aws-lambda';
import { z } from 'zod';
import { SWEEP_PERIOD_MS } from '../../../functions/runtime/sweep.ts';
import { Graph } from '../../infra/graph-schema.ts';
import { eventually } from '../lab/eventually.ts';
import { ACCOUNT, DUMMY_CREDENTIALS, REGION } from './account.ts';
import { Concurrency } from './concurrency.ts';
import { createTable, dynamoDbLocalCommand, followStream } from './dynamodb-local.ts';
import { pollQueue, pollStream } from './event-sources.ts';
import { functionUrl } from './function-url.ts';
import { Gateway } from './gateway.ts';
import { environmentOf, Lambda } from './lambda.ts';
import { planOf } from './plan.ts';
import { startSqsAndSts } from './sqs-and-sts.ts';
import { StreamingFunction } from './streaming-function.ts';

/** What Lambda starts with, for a queue whose consumer is not held to fewer. */
const QUEUE_POLLERS = 5;

function fail(error: unknown): never {
  console.error(error);
  process.exit(1);
}

function startDynamoDb(dataDir: string, port: number): string {
  mkdirSync(dataDir, { recursive: true });
  const [java = '', ...args] = dynamoDbLocalCommand(port, dataDir);
  const child = spawn(java, args, { cwd: dataDir, stdio: ['ignore', 'ignore', 'inherit'] });
  child.on('exit', (code) => fail(new Error(`DynamoDB Local ended with ${code}`)));
  process.on('exit', () => child.kill('SIGKILL'));
  return `http://127.0.0.1:${port}`;
}

const [host = '', port, node = '', client = ''] = process.argv.slice(2);
process.on('SIGTERM', () => process.exit(0));
process.on('SIGINT', () => process.exit(0));
process.stdin.resume().on('end', () => process.exit(0));

const plan = planOf(Graph.parse(JSON.parse(readFileSync('graph.json', 'utf8'))));
const dynamodb = startDynamoDb(resolve('data'), Number(port) + 6000);
const { endpoint: sqsAndSts } = await startSqsAndSts(host, plan.nodeRole.arn);
const concurrency = new Concurrency();
const gateway = new Gateway(plan, { dynamodb, sqsAndSts }, concurrency);
await gateway.listen(host);

const workUrl = `${gateway.origin}/${ACCOUNT}/${plan.work.queue}`;
const functions = plan.functions.map((it) => {
  const variables = Object.entries(it.environment).map(([name, text]) => [name, text.replace(plan.work.url, workUrl)]);
  return { ...it, environment: Object.fromEntries(variables) };
});
const apiPlan = functions.find(({ title }) => title === plan.api) ?? fail(new Error('no function has the URL'));
const api = new StreamingFunction(
  { node, client },
  {
    root: resolve('bundles'),
    handler: apiPlan.bundle.replace(/mjs$/, apiPlan.exported),
    env: environmentOf(apiPlan, gateway.origin),
  },
);
process.on('exit', () => api.stop());
api.warmUp();
const lambdas = new Map(
  functions.filter((it) => it !== apiPlan).map((it) => [it.title, new Lambda(it, gateway.origin, node, concurrency)]),
);
const lambda = (title: string): Lambda => lambdas.get(title) ?? fail(new Error(`no function ${title}`));

const account = { region: REGION, credentials: DUMMY_CREDENTIALS };
const dynamo = new DynamoDBClient({ ...account, endpoint: dynamodb });
const sqs = new SQSClient({ ...account, endpoint: sqsAndSts });
await Promise.all([
  eventually('DynamoDB Local answers', () => dynamo.send(new ListTablesCommand({})), 90_000),
  ...[...lambdas.values()].map((it) => it.warmUp()),
]);
const streamArns = new Map<string, string | undefined>();
for (const table of plan.tables) streamArns.set(table.name, await createTable(dynamo, table));
const streams = new DynamoDBStreamsClient({ ...account, endpoint: dynamodb });
const readStream = await followStream(streams, streamArns.get(plan.stream.table), plan.stream.batchSize);
// Far shorter than the deployed timeout, so that no test waits minutes for a retry.
const { QueueUrl = '' } = await sqs.send(
  new CreateQueueCommand({ QueueName: plan.work.queue, Attributes: { VisibilityTimeout: '10' } }),
);

let outage = false;
let streamDelayMs = 0;
const batches = { streamRepeated: 0, workPartlyFailed: 0 };

/** What a test can do to the cloud. */
const controls = {
  /** While it lasts, no function is invoked. */
  setOutage(isOn: boolean): void {
    outage = isOn;
  },
  /** Each batch of the table's stream waits this long. */
  setStreamDelay(ms: number): void {
    streamDelayMs = ms;
  },
  setFaults(isOn: boolean): void {
    gateway.faults.isOn = isOn;
  },
  setQuota(quota: number): void {
    concurrency.quota = quota;
  },
  expireSessions: (): void => gateway.expireSessions(),
  recycle(): void {
    for (const it of [api, ...lambdas.values()]) it.recycle();
  },
  /** Tells whether it succeeded. */
  sweep: async (event: object): Promise<boolean> => (await lambda(plan.scheduled).invoke(event)) !== undefined,
  async putItem(Item: PutItemInput['Item']): Promise<void> {
    await dynamo.send(new PutItemCommand({ TableName: plan.stream.table, Item }));
  },
  async sendWork(bodies: string[]): Promise<void> {
    const Entries = bodies.map((MessageBody, index) => ({ Id: String(index), MessageBody }));
    await sqs.send(new SendMessageBatchCommand({ QueueUrl, Entries }));
  },
  async createQueue(QueueName: string): Promise<void> {
    await sqs.send(new CreateQueueCommand({ QueueName, Attributes: { FifoQueue: 'true' } }));
  },
  /** As an operator might by mistake, to every node's queue. */
  async spoilQueues(how: 'purge' | 'delete'): Promise<void> {
    const { QueueUrls = [] } = await sqs.send(new ListQueuesCommand({}));
    for (const url of QueueUrls.filter((each) => each.endsWith('.fifo'))) {
      await (how === 'purge'
        ? sqs.send(new PurgeQueueCommand({ QueueUrl: url }))
        : sqs.send(new DeleteQueueCommand({ QueueUrl: url })));
    }
  },
  report: async () => ({
    sqsEndpoint: sqsAndSts,
    queues: ((await sqs.send(new ListQueuesCommand({}))).QueueUrls ?? []).map((url) => url.split('/').at(-1)),
    calls: await gateway.calls(),
    parameters: [...gateway.parameters.values.keys()],
    faults: gateway.faults.struck,
    expiredCalls: gateway.expiredCalls,
    functions: Object.fromEntries([...lambdas, [plan.api, api] as const].map(([title, { counts }]) => [title, counts])),
    concurrency: { running: concurrency.running, throttled: concurrency.throttled },
    batches,
  }),
};
export type Controls = typeof controls;

const Order = z.tuple([z.enum(Object.keys(controls))], z.unknown());
const control = createHttpServer(async (request, response) => {
  const [name, ...args] = Order.parse(await json(request));
  response.end(JSON.stringify((await Reflect.get(controls, name)(...args)) ?? null));
});
await once(control.listen('control.sock'), 'listening');

const tls = { cert: readFileSync('cert.pem'), key: readFileSync('key.pem'), keepAliveTimeout: 60_000 };
const serve = functionUrl((event) => api.invoke(event), concurrency);
const url = createServer(tls, (request, response) =>
  outage ? response.writeHead(502).end('Internal Server Error') : serve(request, response),
);
await once(url.listen(Number(port), host), 'listening');

if (!(await controls.sweep({}))) fail(new Error('the first sweep failed'));
setInterval(() => outage || controls.sweep({}), SWEEP_PERIOD_MS);
console.log('ready');

await Promise.all([
  pollStream(readStream, plan.stream.maximumRetryAttempts, async (event) => {
    if (streamDelayMs > 0) await sleep(streamDelayMs);
    // A function that cannot be reached uses up no retries.
    while (outage) await sleep(250);
    const reply = await lambda(plan.stream.title).invoke<DynamoDBBatchResponse>(event);
    if (reply?.batchItemFailures.length !== 0) batches.streamRepeated++;
    return reply;
  }),
  ...Array.from({ length: plan.work.scalingConfig?.maximumConcurrency ?? QUEUE_POLLERS }, () =>
    pollQueue(sqs, QueueUrl, plan.work.batchSize, async (event) => {
      const reply = outage ? undefined : await lambda(plan.work.title).invoke<SQSBatchResponse>(event);
      const failed = reply?.batchItemFailures.length ?? 0;
      if (failed > 0 && failed < event.Records.length) batches.workPartlyFailed++;
      return reply;
    }),
  ),
]);
