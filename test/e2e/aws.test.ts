import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test } from 'vitest';
import { randomId, secureRandom } from '../../core/util/ids.ts';
import { handleOf } from '../../functions/tasks/ids.ts';
import { ACCOUNT, REGION } from '../support/aws/account.ts';
import type { EmulatedAws } from '../support/aws/emulated-aws.ts';
import { isAllowed } from '../support/aws/iam.ts';
import { planOf } from '../support/aws/plan.ts';
import { DockerCli, describeInLab, eventually, ROOT, untilNow } from '../support/lab/index.ts';
import { LiveCluster } from '../support/live-cluster.ts';

const POLLER = "Lambda's own poller makes this call, with the function's role";
const SHARED = 'Stream, Work and Sweep run the same controllers, and any of them may be the one to repair something';
const ROTATION = 'Only once the cluster key is rotated, which cluster-key.test.ts does under the same policy';

/** What a function is granted, and a run of this file need not use. */
const UNUSED: Record<string, Record<string, string>> = {
  Api: {
    'dynamodb:Scan': 'Only a backup scans, and backup.test.ts makes one under the same policy',
    'ssm:GetParameter': ROTATION,
    'ssm:PutParameter': ROTATION,
    'ssm:DeleteParameter': ROTATION,
  },
  Stream: {
    'ssm:GetParameter': ROTATION,
    'dynamodb:DescribeStream': POLLER,
    'dynamodb:GetRecords': POLLER,
    'dynamodb:GetShardIterator': POLLER,
    'dynamodb:ListStreams': POLLER,
    'dynamodb:ConditionCheckItem': SHARED,
  },
  Work: {
    'ssm:GetParameter': ROTATION,
    'sqs:ReceiveMessage': POLLER,
    'sqs:DeleteMessage': POLLER,
    'sqs:GetQueueAttributes': POLLER,
    'sqs:DeleteQueue': SHARED,
    'dynamodb:DeleteItem': SHARED,
    'dynamodb:ConditionCheckItem': SHARED,
  },
  Sweep: {
    'ssm:GetParameter': ROTATION,
    'sqs:DeleteQueue': SHARED,
    'dynamodb:DeleteItem': SHARED,
    'dynamodb:ConditionCheckItem': SHARED,
  },
};

// The tests share one cluster and run in order, and the last ones judge all that came before.
describeInLab('the deployment on emulated AWS', suite, ['java']);

function suite() {
  let cluster: LiveCluster;
  let docker: DockerCli;
  let aws: EmulatedAws;

  beforeAll(async () => {
    cluster = await LiveCluster.start('aws', { size: 2 });
    ({ docker } = cluster);
    aws = cluster.controlPlane.aws as EmulatedAws;
  });
  afterAll(() => cluster?.close());
  beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(cluster.lab.logs())));

  const report = () => aws.control('report');
  const logged = () => (aws.process.stdout.match(/^\{.*\}$/gm) ?? []).map((line) => JSON.parse(line));
  const samplesOf = (metric: string) => logged().flatMap((line) => (line._aws && line[metric]) || []);
  const nodeQueues = async () => (await report()).queues.filter((name) => name?.endsWith('.fifo')).sort();
  const queueOf = async (node: string) =>
    `${aws.graph.outputs.nodeQueuePrefix}${await docker.run('node', 'inspect', '--format={{.ID}}', node)}.fifo`;

  test('a service deploys and scales through every kind of fault, on cold processes', async () => {
    await eventually('both nodes poll their queues', async () => {
      const polls = (await report()).calls.filter(({ action }) => action === 'sqs:ReceiveMessage');
      expect(polls).toHaveLength(2);
    });
    await aws.control('setFaults', true);
    await aws.control('expireSessions');
    await cluster.createSleeper('web', '--replicas=4');
    await cluster.untilSpread('web', [2, 2]);
    await cluster.untilReplicas('web', '4/4');

    await aws.control('recycle');
    await docker.run('service', 'scale', '--detach', 'web=2');
    await cluster.untilSpread('web', [1, 1]);
    await cluster.untilReplicas('web', '2/2');
    await aws.control('setFaults', false);

    const { faults, expiredCalls, batches, functions } = await report();
    expect(Object.keys(faults).filter((name) => faults[name] === 0)).toEqual([]);
    expect(expiredCalls).toBeGreaterThanOrEqual(2);
    expect(batches.streamRepeated).toBeGreaterThan(0);
    expect(functions.Stream?.coldStarts).toBe(2);
    expect(functions.Api?.coldStarts).toBeGreaterThanOrEqual(2);
    expect(aws.process.output).not.toContain('the stream gave up');
    const events = await docker.lines('events', untilNow(), '--filter=service=web', '--format={{.Action}}');
    expect(events.filter((action) => action === 'create')).toHaveLength(1);
  });

  test('metrics and requests are logged, and routine requests are not', async () => {
    await cluster.createSleeper('nowhere', '--replicas=3', '--constraint=node.labels.absent==true');
    await eventually('the tasks are pending', async () => {
      expect(await docker.lines('service', 'ps', '--quiet', 'nowhere')).toHaveLength(3);
    });
    expect(await aws.control('sweep', { everything: true })).toBe(true);
    await eventually('the sweep has counted them', () => expect(samplesOf('PendingTasks').at(-1)).toBe(3));
    expect(samplesOf('PlacementLatency')).toHaveLength(4);
    expect(samplesOf('Conflicts').length).toBeGreaterThanOrEqual((await report()).faults['transaction conflict'] ?? 1);

    const quick = logged().filter(({ msg, status, ms }) => msg === 'request' && status < 400 && ms < 3000);
    const paths = quick.map(({ method, path }) => `${method} ${path.replace(/^\/v[\d.]+/, '')}`);
    expect(paths).toContain('POST /services/create');
    expect(paths.filter((path) => /^GET|heartbeat|statuses/.test(path))).toEqual([]);
  });

  test("the deployment's `next`, pasted in a clone, sets docker up and prints the join command", async () => {
    const next = String(aws.graph.outputs.next).replace(String(aws.graph.outputs.server), cluster.server);
    const env = { ...cluster.lab.trust, npm_config_offline: 'true', npm_config_update_notifier: 'false' };
    const script = `${next} && docker node ls --format={{.Hostname}}`;
    expect((await cluster.lab.hub.run(['sh', '-c', script], { cwd: ROOT, env })).split('\n')).toEqual([
      expect.stringContaining(`install.sh --server ${cluster.server} --join-token SWMTKN-`),
      'n1',
      'n2',
    ]);
  });

  test('`starling doctor` passes, and leaves no queue behind', async () => {
    const before = await nodeQueues();
    const lines = (await cluster.starling.run('doctor')).split('\n');
    expect(lines.map((line) => line.slice(0, 2))).toEqual(Array(10).fill('ok'));
    expect(lines).toContainEqual(expect.stringContaining('It is 1000, so 500 followed logs'));
    await eventually("the probes' queues have gone", async () => expect(await nodeQueues()).toEqual(before));
  });

  test('`starling doctor` fails the checks that it cannot make, and says why', async () => {
    const token = await cluster.starling.run('token', 'create', '--read-only', 'viewer');
    const { code, stdout, stderr } = await cluster.starling.attempt('doctor', `--token=${token}`);
    expect(stdout).toMatch(/^FAIL {2}A change reaches.*\n +this token is read-only/m);
    expect([code, stderr]).toEqual([1, expect.stringContaining('error: 5 of 10 checks failed.')]);
    await cluster.starling.run('token', 'rm', 'viewer');
  });

  test('docker takes every reply that has nothing in it', async () => {
    await cluster.createSleeper('quiet');
    await cluster.createSleeper('terminal', '--tty');
    for (const name of ['quiet', 'terminal']) await cluster.untilReplicas(name, '1/1');
    const silent = [
      ['service', 'logs', 'quiet'],
      ['service', 'logs', '--raw', 'quiet'],
      ['events', untilNow(), '--filter=service=absent'],
    ];
    for (const command of silent)
      expect(await docker.attempt(...command)).toMatchObject({ code: 0, stdout: '', stderr: '' });
    expect(await docker.run('service', 'logs', '--raw', 'terminal')).toBe('');
    await docker.run('node', 'update', '--label-add=zone=a', 'n2');
    await docker.run('swarm', 'update', '--task-history-limit=4');
    // Each of these makes a second call on the connection of its first.
    await docker.run('service', 'rm', 'quiet', 'terminal');
    for (const name of ['one', 'two']) await docker.run('config', 'create', name, join(ROOT, 'tsconfig.json'));
    await docker.run('config', 'rm', 'one', 'two');
    expect(await docker.lines('config', 'ls', '--quiet')).toEqual([]);
  });

  test('at a quota of 10, ten abandoned streams leave room for heartbeats', async () => {
    await aws.control('setQuota', 10);
    await aws.control('recycle');
    onTestFinished(() => aws.control('setQuota', 1000));
    await eventually("the doctor's stream has ended", async () => expect((await report()).concurrency.running).toBe(0));
    const abandon = `
      for (let count = 0; count < 10; count++) {
        const path = count % 2 ? '/events' : '/services/web/logs?stdout=1&follow=1';
        const reply = await fetch(process.argv[1] + path, { headers: { authorization: 'Bearer ' + process.argv[2] } });
        console.log(reply.status);
        await reply.body.cancel();
      }`;
    const command = [process.execPath, '--input-type=module', '--eval', abandon, cluster.server, aws.adminToken];
    const statuses = (await cluster.lab.hub.run(command, { env: cluster.lab.trust })).split('\n');
    expect(statuses.slice(0, 2)).toEqual(['200', '200']);
    expect(statuses).toContain('429');
    await eventually('two of them run on', async () => expect((await report()).concurrency.running).toBe(2));

    await docker.run('service', 'logs', 'web');
    await cluster.untilNodesAre('Ready');
    expect((await report()).concurrency.throttled).toBe(0);
  });

  test('after `starling env`, another daemon hears nothing that the cluster accepts', async () => {
    const heard: string[] = [];
    const other = createServer((request, response) => {
      heard.push(`${request.url} ${request.rawHeaders}`);
      response.end('[]');
    });
    onTestFinished(() => void other.close());
    const socket = join(cluster.lab.dir, 'other.sock');
    await once(other.listen(socket), 'listening');
    const { DOCKER_CONFIG, DOCKER_HOST = '' } = docker.env;
    await new DockerCli(cluster.lab.hub, { DOCKER_CONFIG, DOCKER_HOST }).run('-H', `unix://${socket}`, 'ps');

    const { host, pathname } = new URL(DOCKER_HOST);
    expect(heard.join()).toContain('Bearer STRHALF');
    for (const secret of [aws.adminToken, pathname]) expect(heard.join()).not.toContain(secret.slice(-25));
    const { stderr } = await docker.attempt('-H', `tcp://${host}`, 'service', 'ls');
    expect(stderr).toContain('half of the token is missing');
    expect(aws.process.output).not.toContain(pathname);
  });

  test('damaged records and an unreadable message stall no other service', async () => {
    const handle = handleOf(await docker.run('service', 'inspect', '--format={{.ID}}', 'nowhere'));
    const item = (pk: string, sk: string, data?: string) => ({
      ...{ pk: { S: pk }, sk: { S: sk } },
      ...(data && { rev: { S: 'damaged' }, data: { S: data } }),
    });
    const repeated = (await report()).batches.streamRepeated;
    await aws.control('putItem', item(`groups#${handle}`, '001'));
    await aws.control('putItem', item(`tasks#${handle}#002`, 'a', 'not JSON'));
    // This one wakes no controller, and breaks only when it is described as an event.
    await aws.control('putItem', item(`tasks#${handle}#002`, 'b', '{"version":1}'));
    await aws.control('sendWork', Array(4).fill(['not JSON', '{"controller":"unplaced"}']).flat());

    await cluster.createSleeper('healthy', '--replicas=2');
    await cluster.untilSpread('healthy', [1, 1]);
    expect(await docker.lines('events', untilNow(), '--filter=service=healthy', '--format={{.Action}}')).toEqual([
      'create',
    ]);
    expect(await aws.control('sweep', {})).toBe(false);
    await aws.process.waitFor(new RegExp(`left work undone: \\[{"controller":"service","handle":"${handle}"}]`));
    const { batches } = await report();
    expect(batches.streamRepeated).toBe(repeated);
    expect(batches.workPartlyFailed).toBeGreaterThan(0);
  });

  test('a 500 is counted, and logged in the words that an alarm watches for', async () => {
    const filter = aws.graph.resources.find(({ label }) => label === 'ApiFailures');
    expect((await docker.attempt('service', 'ps', 'nowhere')).stderr).toContain('internal error');

    await eventually('the failure is logged, and then counted', () => {
      const lines = logged();
      const failures = lines.filter(({ msg }) => msg === 'a request failed');
      expect(failures.at(-1)).toMatchObject({ level: 'error', path: '/tasks' });
      expect(samplesOf('LoggedErrors')).toHaveLength(lines.filter(({ level }) => level === 'error').length);
      expect(filter?.pattern).toContain(`$.level = "${failures.at(-1).level}"`);
    });
  });

  test("a node's session reaches its own queue alone, and only the API can start one", async () => {
    const plan = planOf(aws.graph);
    const arnOf = (queue: string) => `arn:aws:sqs:${REGION}:${ACCOUNT}:${queue}`;
    const [own, other] = [arnOf(await queueOf('n1')), arnOf(await queueOf('n2'))];
    const { sessionPolicy } = (await report()).calls.find((it) => it.caller === 'node' && it.resource === own) ?? {};
    const may = (action: string, resource: string) =>
      isAllowed(plan, { caller: 'node', sessionPolicy, action, resource });
    for (const action of ['sqs:ReceiveMessage', 'sqs:DeleteMessage']) {
      const verdicts = [own, other, arnOf(plan.work.queue)].map((queue) => may(action, queue));
      expect(await Promise.all(verdicts)).toEqual([true, false, false]);
    }
    for (const action of ['sqs:SendMessage', 'sqs:DeleteQueue']) expect(await may(action, own)).toBe(false);

    for (const caller of ['Api', 'Stream', 'Work', 'Sweep']) {
      const assuming = { caller, action: 'sts:AssumeRole', resource: plan.nodeRole.arn };
      expect(await isAllowed(plan, assuming), caller).toBe(caller === 'Api');
    }
  });

  test("every call was allowed by its caller's policy, and each unused grant has a reason", async () => {
    await docker.run('service', 'logs', 'healthy');
    // On a fast machine, no timer that writes has fallen due by now.
    await aws.control('sendWork', ['{"controller":"liveness","restarted":true}']);
    await eventually('the Work function has written', async () => {
      expect((await report()).calls).toContainEqual(
        expect.objectContaining({ caller: 'Work', action: 'dynamodb:PutItem' }),
      );
    });
    const { calls } = await report();
    // The doctor tries one queue with the credentials of another.
    expect(calls.filter(({ allowed }) => !allowed)).toMatchObject([{ caller: 'node', action: 'sqs:ReceiveMessage' }]);

    for (const { title, grants } of planOf(aws.graph).functions) {
      const granted = grants.flatMap(({ actions }) => actions);
      const used = calls.filter(({ caller }) => caller === title).map(({ action }) => action);
      const excused = Object.keys(UNUSED[title] ?? {});
      expect
        .soft(
          granted.filter((action) => !used.includes(action) && !excused.includes(action)),
          title,
        )
        .toEqual([]);
      expect.soft(granted, title).toEqual(expect.arrayContaining(excused));
    }
  });

  test("`starling remove-queues` deletes this cluster's node queues, and no others", async () => {
    for (const { agent } of cluster.nodes) await agent.stop();
    const prefix = String(aws.graph.outputs.nodeQueuePrefix);
    const ours = await nodeQueues();
    const ofAnotherStage = `${prefix}b-node-${randomId(secureRandom)}.fifo`;
    await aws.control('createQueue', ofAnotherStage);
    const { sqsEndpoint, queues } = await report();
    const starling = cluster.starling.with({ AWS_ENDPOINT_URL: sqsEndpoint, AWS_REGION: REGION });

    expect((await starling.attempt('remove-queues', 'starling-')).stderr).toContain('Give the whole prefix');
    expect((await starling.run('remove-queues', '--dry-run', prefix)).split('\n').sort()).toEqual(ours);
    expect((await report()).queues).toEqual(queues);
    await starling.run('remove-queues', prefix);
    expect((await report()).queues.sort()).toEqual([planOf(aws.graph).work.queue, ofAnotherStage].sort());
  });
}
