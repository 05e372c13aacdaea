import { expect, test } from 'vitest';
import { diagnoseNode } from '../../../functions/diagnosis/node.ts';
import { diagnoseService } from '../../../functions/diagnosis/service.ts';
import { emptyLedger } from '../../../functions/nodes/ledger.ts';
import { aNode, aTask, byId, NOW, SECOND } from '../../support/records.ts';

const GiB = 2 ** 30;
const CULPRIT = 'c'.repeat(25);
const UP = aTask('v1 running/running', { runningAt: 0 });
const WAITING = aTask('v1 ready/ready');
const JOB = { Mode: { ReplicatedJob: { TotalCompletions: 1 } } };

const withStatus = (description, status, fields = {}) => {
  const task = aTask(description, fields);
  return { ...task, status: { ...task.status, ...status } };
};
const failed = (error, status = {}, fields = {}) =>
  withStatus('v1 shutdown/failed', { error, ...status }, { endedAt: NOW - SECOND, ...fields });
const exited = (exitCode, fields = {}) =>
  failed(`task: non-zero exit (${exitCode})`, { container: { exitCode } }, fields);
const pending = withStatus('v1 running/pending', { error: 'no suitable node' });
const hostOf = (node, reserved = {}) => ({ node, ledger: { ...emptyLedger(node), reserved }, volumes: [] });
const update = (state, message = '') => ({ updateStatus: { state, message, startedAt: 0 } });

function diagnose({
  tasks = [],
  nodes = [aNode('n1')],
  template = {},
  spec = {},
  service = {},
  reserved = {},
  ...rest
}) {
  const revision = { serviceId: 'service', serviceName: 'web', revision: 'v1', template, ports: [], ...rest.revision };
  const count = (state) => tasks.filter(({ status }) => status.state === state).length;
  return diagnoseService({
    now: NOW,
    nodes: byId(nodes),
    hosts: nodes.map((node) => hostOf(node, reserved)),
    service: { id: 'service', run: 0, revision: 'v1', spec: { Name: 'web', ...spec }, ...service },
    revision,
    counts: { running: rest.running ?? count('running'), active: 0, completed: count('complete') },
    recentFailures: rest.recentFailures ?? 0,
    tasks: tasks.map((task, serial) => ({ task: { ...task, serial }, revision })),
  }).Problems;
}

test.each([
  ['all is well', { tasks: [UP] }, '', /^\[\]$/],
  ['no replicas', { spec: { Mode: { Replicated: { Replicas: 0 } } } }, '', /^\[\]$/],
  ['short, with no tasks read', {}, 'error short', /1 task short/],
  ['starting', { tasks: [aTask('v1 running/preparing')] }, 'error short, notice starting', /getting its image/],
  ['an exit', { tasks: [exited(127), WAITING] }, 'error exited', /code 127.*not found/],
  ['an exit with 0', { tasks: [aTask('v1 shutdown/complete'), WAITING] }, 'error exited', /replicated-job/],
  ['one failure, since replaced', { tasks: [exited(1), UP] }, 'notice exited', /1 second ago/],
  ['an old failure', { tasks: [exited(1, { endedAt: 0 }), UP] }, '', /^\[\]$/],
  ['a failure of an earlier spec', { tasks: [exited(1, { revision: 'v0' }), UP] }, '', /^\[\]$/],
  ['crashing, though up just now', { tasks: [exited(1), exited(1), exited(1), UP] }, 'error exited', /failed 3 times/],
  ['crashing, with no history', { tasks: [UP], recentFailures: 4 }, 'error crashing', /4 tasks/],
  [
    'evicted, which is no crash',
    { tasks: [aTask('v1 shutdown/rejected', { evicted: true }), UP], recentFailures: 4 },
    '',
    /^\[\]$/,
  ],
  [
    'scaled to nothing after crashing',
    { spec: { Mode: { Replicated: { Replicas: 0 } } }, recentFailures: 4 },
    '',
    /^\[\]$/,
  ],
  ['given up', { tasks: [exited(1, { exhausted: true, endedAt: 0 })] }, 'error exited, error given-up', /--force web/],
  [
    'out of memory',
    {
      tasks: [failed('task: non-zero exit (137)', { oomKilled: true }), WAITING],
      template: { Resources: { Limits: { MemoryBytes: GiB } } },
    },
    'error out-of-memory',
    /limit of 1 GiB/,
  ],
  ['killed, by an old agent’s word', { tasks: [exited(137), WAITING] }, 'error exited', /out-of-memory killer/],
  [
    'unhealthy',
    {
      tasks: [failed('task: non-zero exit (143): dockerexec: unhealthy container', { healthOutput: 'no db' }), WAITING],
    },
    'error unhealthy',
    /no db/,
  ],
  [
    'killed, with a memory limit',
    { tasks: [exited(137), WAITING], template: { Resources: { Limits: { MemoryBytes: GiB } } } },
    'error exited',
    /most likely at its memory limit of 1 GiB/,
  ],
  ['no image', { tasks: [failed('No such image: app:9: denied'), WAITING] }, 'error image', /denied/],
  [
    'a bad command',
    { tasks: [failed('starting container failed: no such file'), WAITING] },
    'error start-failed',
    /no such file/,
  ],
  [
    'a host-mode port',
    { tasks: [failed('starting container failed: bind: address already in use'), WAITING] },
    'error port-taken',
    /ss -/,
  ],
  ['any other refusal', { tasks: [failed('secret not found: key'), WAITING] }, 'error rejected', /secret not found/],
  [
    'a volume',
    { tasks: [withStatus('v1 running/preparing', { error: 'volume data: busy' })] },
    'error volume',
    /data: busy/,
  ],
  ['a passing error', { tasks: [withStatus('v1 running/preparing', { error: 'timeout' })] }, 'error stuck', /timeout/],
  ['a node down', { tasks: [UP], running: 0, nodes: [aNode('n1', { state: 'down' })] }, 'error node-down', /why n1/],
  [
    'an ingress port',
    {
      tasks: [UP],
      service: { endpoint: { ports: [{ PublishedPort: 80, Protocol: 'tcp', PublishMode: 'ingress' }] } },
      nodes: [aNode('n1', { Networking: { TakenPorts: [{ Port: '80/tcp' }] } })],
    },
    'error port-taken',
    /80\/tcp is taken by another program on n1/,
  ],
  [
    'short while updating',
    { tasks: [WAITING], service: update('updating') },
    'notice updating, notice starting',
    /under way/,
  ],
  [
    'paused',
    {
      tasks: [UP, exited(1, { id: CULPRIT, endedAt: 0 })],
      service: update('paused', `update paused due to failure or early termination of task ${CULPRIT}`),
    },
    'error update-paused, error exited',
    /service rollback web/,
  ],
  [
    'rolled back',
    { tasks: [UP, exited(1, { revision: 'v2' })], service: update('rollback_completed') },
    'notice rolled-back, notice exited',
    /code 1/,
  ],
  ['a job under way', { tasks: [aTask('v1 complete/running', { iteration: 0 })], spec: JOB }, '', /^\[\]$/],
  [
    'a job that completed at its second attempt',
    { tasks: [exited(1, { iteration: 0 }), aTask('v1 complete/complete', { iteration: 0 })], spec: JOB },
    '',
    /^\[\]$/,
  ],
  [
    'a global service that no node suits',
    { spec: { Mode: { Global: {} } }, template: { Placement: { Constraints: ['node.labels.gpu==1'] } } },
    'error unplaced',
    /gpu==1 is not met/,
  ],
  ['no nodes', { tasks: [pending], nodes: [] }, 'error unplaced', /join-command/],
])('%s', (_, state, kinds, words) => {
  const problems = diagnose(state);
  expect(problems.map(({ Severity, Kind }) => `${Severity} ${Kind}`).join(', ')).toBe(kinds);
  expect(JSON.stringify(problems)).toMatch(words);
});

test('each node is given the constraint or the resource that refused it, and nodes that refuse alike share a line', () => {
  const [problem] = diagnose({
    tasks: [pending],
    template: {
      Placement: { Constraints: ['node.role==worker', 'node.hostname!=odd'] },
      Resources: {
        Reservations: { MemoryBytes: 4 * GiB, GenericResources: [{ DiscreteResourceSpec: { Kind: 'gpu', Value: 1 } }] },
      },
    },
    reserved: { memory: GiB },
    nodes: [
      ...Array.from({ length: 7 }, (_, at) => aNode(`n${at}`, { Resources: { MemoryBytes: (1 + at / 4) * GiB } })),
      aNode('odd'),
      aNode('big', { Resources: { MemoryBytes: 8 * GiB } }),
      aNode('idle', { Availability: 'drain' }),
    ],
  });
  expect(problem.Refusals.map(({ Count, Nodes, Reason }) => `${Count} ${Nodes}: ${Reason}`)).toEqual([
    '7 n0,n1,n2,n3,n4: too little memory: the task reserves 4 GiB, and at most 1.5 GiB is unreserved',
    '1 odd: the constraint node.hostname!=odd is not met',
    "1 idle: the node's availability is drain",
    '1 big: too few are free of the generic resource gpu=1',
  ]);
});

const Agent = { Version: '999.0.0', Features: [] };

test.each([
  [aNode('n1', { Agent }), ''],
  [aNode('n1'), 'notice old-agent'],
  [aNode('n1', { Agent, state: 'down' }), 'error node-down'],
  [aNode('n1', { Agent, Availability: 'pause' }), 'notice node-unavailable'],
  [{ ...aNode('n1', { Agent }), engineTrouble: 'refused' }, 'error engine-unreachable'],
  [aNode('n1', { Agent, Networking: { Missing: 'install nftables' } }), 'notice networking'],
])('node %#', (node, kinds) => {
  const { Problems } = diagnoseNode(hostOf(node), NOW);
  expect(Problems.map(({ Severity, Kind }) => `${Severity} ${Kind}`).join(', ')).toBe(kinds);
});
