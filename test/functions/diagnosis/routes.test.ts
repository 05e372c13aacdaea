import { expect, test, vi } from 'vitest';
import { ClusterStatus, Diagnosis } from '../../../core/protocol/diagnosis.ts';
import { type SimCluster, simulate } from '../../support/sim/cluster.ts';

const status = async (sim: SimCluster) => ClusterStatus.parse(await sim.docker.get('/starling/diagnosis'));
const why = async (sim: SimCluster, path: string) =>
  Diagnosis.parse(await sim.docker.get(`/starling/diagnosis/${path}`));
const kinds = ({ Problems }: Diagnosis) => Problems.map(({ Severity, Kind }) => `${Severity} ${Kind}`);

test('a healthy cluster is judged without reading a group or a task', async () => {
  const sim = await simulate({ nodes: 2 });
  await sim.docker.create('web', { replicas: 3, TaskTemplate: { Resources: { Reservations: { NanoCPUs: 1e8 } } } });
  await sim.docker.create('each', { Mode: { Global: {} } });
  await sim.docker.create('idle', { replicas: 0 });
  await sim.advance(5);
  const list = vi.spyOn(sim.context.store, 'list');
  expect(await status(sim)).toMatchObject({
    Healthy: true,
    Nodes: { Total: 2, Ready: 2 },
    Capacity: { NanoCPUs: { Reserved: 3e8 } },
    Services: { Total: 3, RunningTasks: 5 },
    Diagnoses: [],
  });
  expect(await why(sim, 'services/web')).toMatchObject({ State: '3/3 running', Problems: [] });
  const read = JSON.stringify(list.mock.calls);
  expect(read).toContain('services');
  expect(read).not.toMatch(/groups|tasks/);
});

test.each([
  ['a large service', { replicas: 110 }],
  ['a global service', { Mode: { Global: {} } }],
])('one slot of %s that keeps crashing is found while it runs, and forgotten when it has stopped', async (_, spec) => {
  const sim = await simulate({ nodes: 2 });
  await sim.docker.create('web', spec);
  await sim.advance(5);
  for (let crashes = 0; crashes < 3; crashes++) {
    await sim.exit((await sim.docker.running('web')).at(-1) as never, 7);
    await sim.advance(30);
  }
  const { Healthy, Diagnoses } = await status(sim);
  expect(Healthy).toBe(false);
  expect(Diagnoses).toMatchObject([{ State: expect.stringMatching(/^(\d+)\/\1 /), Problems: [{ Kind: 'exited' }] }]);
  await sim.advance(300);
  expect(await status(sim)).toMatchObject({ Healthy: true, Diagnoses: [] });
});

test.each([
  ['pause', ['error update-paused', 'error image']],
  ['rollback', ['notice rolled-back', 'notice image']],
] as const)('an update that fails with the action %s names the task that failed', async (FailureAction, expected) => {
  const sim = await simulate({ nodes: 1 });
  sim.defineImage('app:2', { pullError: 'manifest unknown' });
  await sim.docker.create('web', { replicas: 2, UpdateConfig: { Parallelism: 1, FailureAction } });
  await sim.advance(5);
  await sim.docker.setImage('web', 'app:2');
  await sim.advance(30);
  expect(kinds(await why(sim, 'services/web'))).toEqual(expected);
  await sim.docker.setImage('web', 'app:3');
  await sim.advance(30);
  expect(kinds(await why(sim, 'services/web'))).toEqual([]);
});

test('a lost node, a missing volume and a failed job', async () => {
  const sim = await simulate({ nodes: 2 });
  sim.defineImage('job:1', { exitCode: 2, runMs: 100 });
  const Mounts = [{ Type: 'cluster', Source: 'data', Target: '/data' }];
  await sim.docker.create('db', { TaskTemplate: { ContainerSpec: { Mounts } } });
  await sim.docker.create('job', {
    image: 'job:1',
    Mode: { ReplicatedJob: {} },
    TaskTemplate: { RestartPolicy: { Condition: 'none' } },
  });
  await sim.advance(5);
  await sim.node('n2').powerOff();
  await sim.advance(60);
  const { Diagnoses } = await status(sim);
  expect(Diagnoses.map((each) => [each.Name, ...kinds(each)])).toEqual([
    ['db', 'error unplaced'],
    ['job', 'error exited', 'error given-up'],
    ['n2', 'error node-down'],
  ]);
  expect(Diagnoses[0].Problems[0].Cause).toContain('there is no cluster volume data');
  expect(await why(sim, 'tasks/job.0')).toMatchObject({
    State: 'failed',
    Problems: [{ Cause: 'The task exited with code 2.' }],
  });
  expect(kinds(await why(sim, 'nodes/n2'))).toEqual(['error node-down']);
  await sim.docker.updateNode('n2', { Availability: 'drain' });
  expect(kinds(await why(sim, 'nodes/n2'))).toEqual(['notice node-down', 'notice node-unavailable']);
});
