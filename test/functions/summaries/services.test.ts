import { expect, test, vi } from 'vitest';
import { STACK_LABEL } from '../../../core/protocol/stacks.ts';
import { pagesOf } from '../../../functions/summaries/task-pages.ts';
import { type SimCluster, simulate } from '../../support/sim/cluster.ts';
import { autoscaled, Load } from '../../support/sim/load.ts';

const read = (sim: SimCluster, path: string) => sim.docker.get(`/starling/summaries/${path}`);
const names = ({ Rows }) => Rows.map(({ Name }) => Name);
const NOWHERE = { TaskTemplate: { Placement: { Constraints: ['node.hostname==none'] } } };

test('lists put what fails first, and read no task of what is well', async () => {
  const sim = await simulate({ nodes: 2 });
  const Ports = [{ TargetPort: 80, PublishedPort: 8080, PublishMode: 'host' }];
  const Labels = { [STACK_LABEL]: 'shop' };
  await sim.docker.create('shop_api', { Labels, replicas: 2, EndpointSpec: { Ports } });
  await sim.docker.create('alone', { replicas: 0 });
  await sim.advance(5);
  const list = vi.spyOn(sim.context.store, 'list');
  expect((await read(sim, 'services')).Rows).toMatchObject([{ Health: 'idle' }, { Health: 'healthy' }]);
  expect(JSON.stringify(list.mock.calls)).not.toMatch(/groups|tasks/);

  await sim.docker.create('shop_web', { Labels, ...NOWHERE });
  await sim.advance(5);
  expect(names(await read(sim, 'services'))).toEqual(['shop_web', 'alone', 'shop_api']);
  expect(names(await read(sim, 'services?stack=shop'))).toEqual(['shop_web', 'shop_api']);
  expect(await read(sim, 'services?search=8080')).toMatchObject({ Rows: [{ Name: 'shop_api' }] });
  expect((await read(sim, 'services?failing=1')).Rows).toMatchObject([{ Cause: expect.stringContaining('No node') }]);
  expect((await read(sim, 'stacks')).Rows).toEqual([
    { Name: 'shop', Health: 'failing', Services: 2, Failing: 1, RunningTasks: 2 },
  ]);
  expect((await read(sim, 'services/shop_web/tasks')).Rows).toMatchObject([
    { State: 'pending', Problem: { Cause: expect.stringContaining('No node') } },
  ]);
});

test('a page of tasks reads only its own groups, and a slot that is down is found with its cause', async () => {
  const sim = await simulate({ nodes: 2 });
  await sim.docker.create('web', { replicas: 120, TaskTemplate: { RestartPolicy: { Delay: 60e9 } } });
  await sim.advance(10);
  const list = vi.spyOn(sim.context.store, 'list');
  const pages = [];
  for (const page of [1, 2, 99]) pages.push(await read(sim, `services/web/tasks?page=${page}`));
  expect(list.mock.calls.filter((call) => JSON.stringify(call).includes('"tasks'))).toHaveLength(5);
  expect(pages.flatMap(names)).toEqual(Array.from({ length: 120 }, (_, at) => `web.${at + 1}`));
  expect(pages[2]).toMatchObject({ Page: 3, Pages: 3 });

  const task = (await sim.docker.running('web')).find(({ Slot }) => Slot === 110);
  await sim.exit(task as never, 7);
  await sim.advance(5);
  expect((await read(sim, 'services/web/tasks?short=1')).Rows).toMatchObject([
    { Name: 'web.110', State: 'ready' },
    { ID: task.ID, Problem: { Cause: 'The task exited with code 7.' } },
  ]);
  expect(await read(sim, `tasks/${task.ID}`)).toMatchObject({ ExitCode: 7, Service: { Name: 'web' } });
  await sim.advance(70);
  expect((await read(sim, 'services/web')).Restarts).toBe(1);
  expect((await read(sim, 'services/web/tasks?page=3')).Rows).toHaveLength(21);
  expect((await read(sim, 'services/web/tasks?page=3&history=1')).Rows).toHaveLength(22);
  expect((await sim.docker.call('GET', '/starling/summaries/services/web/tasks?page=0')).status).toBe(400);
});

test("a global service's small groups share a page", () => {
  const group = (active: number, index: number) => ({
    index,
    spec: { slots: [] },
    counts: { active, running: active, completed: 0 },
  });
  expect(pagesOf([1, 0, 2, 60, 30, 20].map(group))).toEqual([[0, 1, 2], [3], [4, 5]]);
  expect(pagesOf([])).toEqual([[]]);
});

test('a rollout counts up, and is gone when it ends', async () => {
  const sim = await simulate({ nodes: 1 });
  await sim.docker.create('web', { replicas: 3, UpdateConfig: { Parallelism: 1, Delay: 10e9 } });
  await sim.advance(5);
  await sim.docker.setImage('web', 'app:2');
  const seen = new Set();
  for (let second = 0; second < 45; second++) {
    await sim.advance(1);
    const { Health, Rollout } = await read(sim, 'services/web');
    seen.add(Rollout ? `${Health} ${Rollout.Replaced}/${Rollout.Slots}` : Health);
  }
  expect([...seen].slice(-4)).toEqual(['updating 1/3', 'updating 2/3', 'updating 3/3', 'healthy']);
});

test('usage is given for one task, and a figure that is not fresh is left out', async () => {
  const sim = await simulate({ nodes: 0 });
  const load = new Load(sim);
  load.milliCpus = 80;
  const node = await sim.addNode();
  await sim.docker.create('web', { replicas: 2, TaskTemplate: autoscaled(1, 2).TaskTemplate });
  await sim.advance(60);
  const NanoCPUs = { Mean: 4e7, Peak: 4e7, Reserved: 1e8 };
  expect(await read(sim, 'services/web/usage')).toMatchObject({ Measured: 2, NanoCPUs, IsPartial: false });
  const [task] = await sim.docker.running('web');
  expect(await read(sim, `tasks/${task.ID}/usage`)).toMatchObject({ NanoCPUs, MemoryBytes: { Mean: 2 ** 20 } });

  load.blind.set(node.id, 0);
  await sim.advance(120);
  const blind = await read(sim, 'services/web/usage');
  expect([blind.Sampled, blind.Measured, blind.NanoCPUs]).toEqual([2, 0, { Reserved: 1e8 }]);
});

test('a service that waits for its image is in trouble for just as long as its diagnosis says', async () => {
  const sim = await simulate({ nodes: 1 });
  sim.defineImage('slow:1', { pullMs: 100_000 });
  await sim.docker.create('web', { TaskTemplate: { ContainerSpec: { Image: 'slow:1' } } });
  const seen = [];
  for (const seconds of [5, 60, 60]) {
    await sim.advance(seconds);
    const { Problems } = await sim.docker.get('/starling/diagnosis/services/web');
    const { Total } = await read(sim, 'services?failing=1');
    seen.push([(await read(sim, 'services/web')).Health, Total, Problems[0]?.Severity]);
  }
  expect(seen).toEqual([
    ['short', 1, 'error'],
    ['short', 1, 'error'],
    ['healthy', 0, undefined],
  ]);
});
