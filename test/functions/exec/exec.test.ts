import { inflateRawSync } from 'node:zlib';
import { expect, test, vi } from 'vitest';
import { type SimCluster, simulate } from '../../support/sim/cluster.ts';

async function lines(sim: SimCluster, route: string, body: object) {
  const text: string = await sim.until(sim.docker.ok('POST', `/starling/${route}`, body));
  const all = text.trim().split('\n');
  return all.filter((line) => line !== '{}').map((line) => JSON.parse(line));
}
const exec = (sim: SimCluster, Target: string, ...Command: string[]) => lines(sim, 'exec', { Target, Command });
const received = (sim: SimCluster) =>
  sim
    .running()
    .sort((a, b) => (a.task.slot ?? 0) - (b.task.slot ?? 0))
    .map((container) => container.received.join());

async function web(replicas: number) {
  const sim = await simulate({ nodes: 2 });
  await sim.docker.create('web', { replicas });
  await sim.advance(1);
  return { sim, tasks: await sim.docker.running('web') };
}

test('a service stands for its lowest running slot, and a slot or a task for itself', async () => {
  const { sim, tasks } = await web(11);
  await sim.exit(tasks[0], 1);
  expect(await exec(sim, 'web', 'echo', 'hi')).toEqual([
    { Task: `web.2.${tasks[1].ID}`, Among: 10 },
    { Stdout: btoa('hi') },
    { ExitCode: 0 },
  ]);
  const name = `web.10.${tasks[9].ID}`;
  for (const target of ['web.10', name, tasks[9].ID]) {
    expect(await exec(sim, target, 'nope')).toEqual([
      { Task: name, Among: 1 },
      { Stderr: btoa('not found') },
      { ExitCode: 127 },
    ]);
  }
});

test('neither a command nor its output is stored in the clear', async () => {
  const { sim } = await web(1);
  const commits = vi.spyOn(sim.ports.auxiliary, 'commit');
  expect(await exec(sim, 'web', 'echo', 'hunter2')).toContainEqual({ Stdout: btoa('hunter2') });
  const stored = commits.mock.calls.flatMap(([writes]) => writes.flatMap(({ item }) => item?.data ?? []));
  expect(stored.join()).not.toContain('hunter2');
  const chunks = stored.flatMap((data) => JSON.parse(data).packed ?? []);
  expect(chunks).not.toEqual([]);
  for (const chunk of chunks) expect(() => inflateRawSync(Buffer.from(chunk, 'base64'))).toThrow();
});

test('a repeated message runs nothing twice, not during the command, after it or on a new agent', async () => {
  const { sim, tasks } = await web(1);
  const send = sim.queues.send.bind(sim.queues);
  const spy = vi.spyOn(sim.queues, 'send');
  const repeat = async () => {
    for (const call of spy.mock.calls) await send(...call);
    await sim.advance(1);
  };
  await exec(sim, 'web', 'echo', 'once');
  await repeat();

  const reply = sim.docker.ok('POST', '/starling/exec', { Target: 'web', Command: ['sleep', '60'] });
  while (!received(sim)[0].includes('sleep')) await sim.advance(0);
  await repeat();
  const node = sim.node(tasks[0].NodeID);
  await node.stop();
  await node.start();
  await repeat();
  expect(await sim.until(reply)).toMatch(/may or may not have run/);
  expect(received(sim)).toEqual(['echo once,sleep 60']);
});

test('a command may be silent for long', async () => {
  const { sim } = await web(1);
  expect((await exec(sim, 'web', 'sleep', '70')).at(-1)).toEqual({ ExitCode: 0 });
});

test('a signal goes to every task of a service, and says which it missed', async () => {
  const { sim, tasks } = await web(4);
  const signal = (Target: string, Signal: string) => lines(sim, 'signal', { Target, Signal });
  expect((await signal('web', 'hup')).at(-1)).toEqual({ ExitCode: 0 });
  expect(await signal('web.3', '10')).toEqual([{ Task: `web.3.${tasks[2].ID}` }, { ExitCode: 0 }]);
  expect(received(sim)).toEqual(['SIGHUP', 'SIGHUP', 'SIGHUP,10', 'SIGHUP']);

  sim.node('n1').isCutOff = true;
  expect((await signal('web', 'SIGUSR2')).map(({ Error: error, ExitCode }) => error ?? ExitCode)).toEqual([
    undefined,
    undefined,
    expect.stringMatching(/does not answer/),
    expect.stringMatching(/does not answer/),
    1,
  ]);
});

test('bad requests, and those of anyone but an admin, reach no container', async () => {
  const { sim } = await web(1);
  const refusals: [string, object, number, RegExp][] = [
    ['exec', { Target: 'wbe', Command: ['true'] }, 404, /service or task wbe not found/],
    ['exec', { Target: 'web.2', Command: ['true'] }, 409, /no running container/],
    ['exec', { Target: 'web', Command: [] }, 400, /give a command/],
    ['exec', { Target: 'web', Command: ['sh'], Tty: true }, 400, /does not support Tty/],
    ['exec', { Target: 'web', Command: ['x'.repeat(200_000)] }, 400, /may take up/],
    ['signal', { Target: 'web', Signal: 'SIGHOP' }, 400, /invalid signal/],
    ['signal', { Target: 'web', Signal: '0' }, 400, /invalid signal/],
  ];
  for (const [route, body, status, message] of refusals) {
    expect(await sim.docker.call('POST', `/starling/${route}`, body)).toMatchObject({
      status,
      body: { message: expect.stringMatching(message) },
    });
  }
  const { Token } = await sim.docker.ok('POST', '/starling/tokens', { Name: 'viewer', Role: 'read-only' });
  for (const client of [sim.clientWith(Token), sim.clientWith(sim.node('n1').secret)]) {
    expect((await client.call('POST', '/starling/exec', { Target: 'web', Command: ['true'] })).status).toBe(403);
    expect((await client.call('POST', '/starling/signal', { Target: 'web', Signal: 'HUP' })).status).toBe(403);
  }
  expect(received(sim)).toEqual(['']);
});

test('a command whose token is removed ends with that as the reason', async () => {
  const { sim } = await web(1);
  const { Token } = await sim.docker.ok('POST', '/starling/tokens', { Name: 'leaver', Role: 'admin' });
  const body = JSON.stringify({ Target: 'web', Command: ['sleep', '60'] });
  const request = { method: 'POST', headers: { Authorization: `Bearer ${Token}` }, body };
  const output = (await sim.until(sim.fetch('/starling/exec', request))).text();
  await sim.advance(3);
  await sim.docker.ok('DELETE', '/starling/tokens/leaver');
  await sim.advance(4);
  expect(await output).toMatch(/"Error":"this is not one of the cluster's operator tokens.*\n$/);
});
