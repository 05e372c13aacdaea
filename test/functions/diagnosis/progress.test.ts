import { expect, test } from 'vitest';
import { progressOf } from '../../../functions/diagnosis/progress.ts';
import { aNode, aTask, byId, NOW, SECOND } from '../../support/records.ts';

const ago = (seconds) => NOW - seconds * SECOND;
const up = (seconds, fields = {}) => aTask('new running/running', { runningAt: ago(seconds), ...fields });
const crash = (seconds = 1, fields = {}) =>
  aTask('new shutdown/failed', { runningAt: ago(20 + seconds), endedAt: ago(20), ...fields });
const OLD = aTask('old running/running', { runningAt: 0 });
const LOOP = [crash(), crash(), crash(), aTask('new ready/ready')];
const run = (description, fields = {}) => aTask(description, { iteration: 1, ...fields });

const replicas = (Replicas) => ({ spec: { Mode: { Replicated: { Replicas } } } });
const status = (state) => ({ service: { updateStatus: { state, message: '', startedAt: 0 } } });
const JOB = { spec: { Mode: { ReplicatedJob: { TotalCompletions: 1 } } } };
const GLOBAL = { spec: { Mode: { Global: {} } }, nodes: [aNode('n1'), aNode('n2')] };
const on = (node) => ({ slot: node, nodeId: node });

test.each([
  ['no task yet', [], {}, 'converging 0 0'],
  ['an old task, before the update has a status', [OLD], {}, 'converging 0 0'],
  ['an old task, and a finished update', [OLD], status('completed'), 'converging 0 0'],
  ['a task that has just started', [up(1)], {}, 'monitoring 1 1'],
  ['a task that has lasted', [up(5)], {}, 'converged 1 1'],
  ['a longer monitor period', [up(20)], { spec: { UpdateConfig: { Monitor: 30e9 } } }, 'monitoring 1 1'],
  ['an update that is not over', [up(9)], status('updating'), 'monitoring 1 1'],
  ['a health check to pass', [aTask('new running/starting')], {}, 'converging 1 0'],
  ['a container being started', [aTask('new running/starting', { updatedAt: NOW })], {}, 'converging 0 0'],
  ['the old task beside the new', [OLD, up(9)], {}, 'converging 0 0'],
  ['the old task still stopping', [aTask('old shutdown/running'), up(9)], {}, 'converging 1 1'],
  ['a silent node', [up(9)], { nodes: [aNode('n1', { state: 'down' })] }, 'converging 0 0'],
  ['a paused update', [crash(), aTask('new ready/ready')], status('paused'), 'failed 0 0'],
  ['one replica of two', [up(9)], replicas(2), 'converging 1 1'],
  ['a replica too many', [up(9), up(9, { slot: 2 })], replicas(1), 'converging 2 2'],
  ['no replicas, and one stopping', [aTask('new remove/running')], replicas(0), 'converging 0 0'],
  ['no replicas', [], replicas(0), 'converged 0 0'],
  ['early crashes', LOOP, { service: { runStartedAt: ago(25) } }, 'converging 0 0'],
  ['crashes that go on', LOOP, {}, 'failed 0 0'],
  ['crashes under an update that will decide', LOOP, status('updating'), 'converging 0 0'],
  ['a task no older than the one that crashed', [crash(8), up(8)], {}, 'monitoring 1 1'],
  ['a task that has outlasted the crashes', [crash(8), crash(), crash(), up(16)], {}, 'converged 1 1'],
  ['no further attempt', [crash(1, { exhausted: true })], {}, 'failed 0 0'],
  ['an exit with 0', [aTask('new running/complete')], {}, 'converging 0 0'],
  ['an exit with 0 that the policy expects', [aTask('new shutdown/complete')], { restart: 'none' }, 'converged 1 1'],
  ['a job that runs', [run('new complete/running', { runningAt: 0 })], JOB, 'converging 1 0'],
  ['a job that has completed', [run('new complete/complete')], JOB, 'converged 1 1'],
  ["a job's earlier run", [run('new complete/complete', { iteration: 0 })], JOB, 'converging 0 0'],
  ['a job that has failed', [run('new shutdown/failed', { exhausted: true })], JOB, 'failed 0 0'],
  ['one node of two', [up(9, on('n1'))], GLOBAL, 'converging 1 1'],
  ['both nodes', [up(9, on('n1')), up(9, on('n2'))], GLOBAL, 'converged 2 2'],
  ['no node at all', [], { ...GLOBAL, nodes: [] }, 'converging 0 0'],
])('with %s', (_, tasks, options, expected) => {
  const { nodes = [aNode('n1')], spec = {}, service = {}, restart = 'any' } = options as Record<string, never>;
  const template = { RestartPolicy: { Condition: restart } };
  const revisionOf = (shape) => ({ serviceId: 'service', revision: shape, shape, placement: '', template, ports: [] });
  const { State, Started, Ready } = progressOf({
    now: NOW,
    nodes: byId(nodes),
    hosts: [],
    service: { id: 'service', run: 1, runStartedAt: 0, revision: 'new', spec, ...service },
    revision: revisionOf('new'),
    // Counters lag, so they must count for nothing.
    counts: { running: 9, active: 9, completed: 9 },
    recentFailures: 0,
    tasks: tasks.map((task, serial) => ({ task: { ...task, serial }, revision: revisionOf(task.revision) })),
  });
  expect(`${State} ${Started} ${Ready}`).toBe(expected);
});
