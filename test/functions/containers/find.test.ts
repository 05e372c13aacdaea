import { expect, test } from 'vitest';
import { admitContainer } from '../../../functions/containers/find.ts';
import { simulate } from '../../support/sim/cluster.ts';

async function web(options = {}) {
  const sim = await simulate({ nodes: 1 });
  await sim.docker.create('web', { replicas: 2, ...options });
  await sim.advance(1);
  const find = (reference: string) =>
    admitContainer(sim.context, { admit() {}, sees: () => true }, reference).then(
      ({ task }) => task.id,
      (error) => `${error.status} ${error.message}`,
    );
  return { sim, find, tasks: await sim.docker.running('web') };
}

test("a container is found by its name, its slot or its task's ID", async () => {
  const { find, tasks } = await web();
  const { ID } = tasks[1];
  for (const reference of [`web.2.${ID}`, `web.2.${ID.slice(0, 5)}`, 'web.2', ID, ID.slice(0, 12)]) {
    expect(await find(reference), reference).toBe(ID);
  }
  for (const reference of ['web', 'web.3', `web.1.${ID}`, 'db.1', '../x', 'é', 'f'.repeat(65)]) {
    expect(await find(reference)).toBe(`404 No such container: ${reference}`);
  }
});

test('a slot stands for the task that last ran, until the next one does', async () => {
  const { sim, find, tasks } = await web();
  await sim.exit(tasks[0], 1);
  expect(await find('web.1')).toBe(tasks[0].ID);
  await sim.advance(10);
  expect(await find('web.1')).toBe((await sim.docker.running('web'))[0].ID);
  expect(await find('web.1')).not.toBe(tasks[0].ID);
});

test("a service's name is not taken for the start of an ID", async () => {
  const { sim, find, tasks } = await web();
  const start = tasks[0].ID.slice(0, 4);
  expect(await find(start)).toBe(tasks[0].ID);
  await sim.docker.create(start, { replicas: 0 });
  expect(await find(start)).toBe(`404 No such container: ${start}`);
});

test('an agent without tunnels is to be upgraded, and its task can still be inspected as a task', async () => {
  const { sim, tasks } = await web();
  const message = expect.stringMatching(/^the agent on n1.* upgrade it$/);
  expect(await sim.docker.call('GET', '/containers/web.1/top')).toMatchObject({ status: 501, body: { message } });
  expect(await sim.docker.call('GET', `/containers/${tasks[0].ID}/json`)).toMatchObject({
    status: 404,
    body: { message },
  });
});

test.each([{ Condition: 'none' }, { Condition: 'on-failure' }, { MaxAttempts: 3 }])(
  'restart is refused under the restart policy %o',
  async (RestartPolicy) => {
    const sim = await simulate({ nodes: 1 });
    const TaskTemplate = { ContainerSpec: { Image: 'web' }, RestartPolicy };
    await sim.docker.ok('POST', '/services/create', { Name: 'web', TaskTemplate });
    await sim.advance(1);
    const { status, body } = await sim.docker.call('POST', '/containers/web.1/restart');
    expect([status, body.message]).toEqual([409, expect.stringContaining('might not replace it')]);
  },
);

test('a read-only token may not give options to ps', async () => {
  const { sim } = await web();
  const { Token } = await sim.docker.ok('POST', '/starling/tokens', { Name: 'reader', Role: 'read-only' });
  expect((await sim.clientWith(Token).call('GET', '/containers/web.1/top?ps_args=e')).status).toBe(403);
});
