import { describe, expect, test } from 'vitest';
import { ReceivedAssignments, ReceivedView } from '../../../agent/control-plane/tolerant.ts';
import { StatusReport } from '../../../core/protocol/agent.ts';
import { idOf, NODE_ID, SPEC, taskOf } from '../fixtures.ts';
import { ACCESS, ScriptedServer } from '../scripted-server.ts';

/** The same value with a further field in every object, but for maps of labels, which take any key. */
function withNewFields(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withNewFields);
  if (typeof value !== 'object' || value === null) return value;
  const fields = Object.entries(value).map(([key, each]) => [key, /labels$/i.test(key) ? each : withNewFields(each)]);
  return { ...Object.fromEntries(fields), addedLater: [{ deep: null }] };
}

const running = (server: ScriptedServer) => server.executor.running().map(({ task }) => task.id[0]);

function lastStatusOf(server: ScriptedServer, name: string) {
  const statuses = server
    .callsTo('/statuses')
    .flatMap(({ body = '' }) => StatusReport.parse(JSON.parse(body)).statuses);
  return statuses.findLast(({ taskId }) => taskId === idOf(name))?.status;
}

test('fields that the agent does not know are ignored, in every reply and message', async () => {
  const server = new ScriptedServer();
  server.change([taskOf('a')]);
  const replies = {
    '/join': () => ({ nodeId: NODE_ID, clusterId: idOf('cluster') }),
    '/heartbeat': () => ({ ...server.position, periodMs: 5_000 }),
    '/queue': () => ACCESS,
    '/assignments': () => ({ protocol: 1, kind: 'complete', ...server.position, tasks: server.tasks, specs: [SPEC] }),
    '/statuses': () => ({ refused: [] }),
  };
  for (const [path, reply] of Object.entries(replies)) {
    server.refusals.set(path, () => Response.json(withNewFields(reply())));
  }
  await server.agent.start('join-token');
  await server.clock.advance(2_000);
  await server.send(withNewFields(server.change([taskOf('b')])));
  await server.clock.advance(20_000);
  expect(running(server)).toEqual(['a', 'b']);
  expect(server.callsTo('/assignments')).toHaveLength(1);
  expect(server.log.lines.filter((line) => /^(warn|error)/.test(line))).toEqual([]);
});

test('a new kind of message is dropped, even from the middle of the chain', async () => {
  const server = await ScriptedServer.connected();
  await server.send({ ...server.change([taskOf('a')]), kind: 'compressed' }, server.change([taskOf('b')]));
  await server.clock.advance(2_000);
  expect(running(server)).toEqual(['a', 'b']);
  expect(server.acknowledged).toHaveLength(2);
});

test('a new type of request is answered with an error that says to upgrade', async () => {
  const server = await ScriptedServer.connected();
  const path = `/requests/${idOf('r')}`;
  server.refusals.set(`${path}/accept`, () => Response.json({ validForMs: 9_000, request: { type: 'x', params: 1 } }));
  server.refusals.set(`${path}/chunks`, () => Response.json({ validForMs: 9_000, hasRoom: true }));
  await server.send({ protocol: 1, kind: 'request', id: idOf('r') }, server.change([taskOf('a')]));
  await server.clock.advance(2_000);
  expect(JSON.parse(server.callsTo(`${path}/chunks`)[0]?.body ?? '').content.end.error).toMatch(/"x".*upgrade it/);
  expect(running(server)).toEqual(['a']);
});

const NEW_SPEC = { ...SPEC, revision: 'r2', template: { ContainerSpec: { Image: { name: 'web' } } } };

describe.each(['incremental', 'complete'])('in a set that is %s', (kind) => {
  async function deliver(server: ScriptedServer, tasks: object[]) {
    const message = { ...server.change([]), kind, tasks, specs: [NEW_SPEC, SPEC] };
    if (kind === 'complete') server.refusals.set('/assignments', () => Response.json(message));
    await server.send(kind === 'complete' ? { ...message, kind: 'resync' } : message);
    await server.clock.advance(15_000);
  }

  test.each([{ desiredState: 'paused' }, { state: 'checkpointed' }, { revision: 'r2' }, { slot: 'blue' }])(
    'a task with %j is rejected if it is new and kept if it runs, and the rest go on',
    async (oddity) => {
      const server = await ScriptedServer.connected();
      await server.send(server.change([taskOf('a')]));
      await server.clock.advance(2_000);
      await deliver(server, [{ ...taskOf('a'), ...oddity }, { ...taskOf('b'), ...oddity }, taskOf('c')]);
      expect(running(server)).toEqual(['a', 'c']);
      expect(lastStatusOf(server, 'a')?.state).toBe('running');
      expect(lastStatusOf(server, 'b')).toMatchObject({
        state: 'rejected',
        error: expect.stringMatching(/upgrade it/),
      });

      await deliver(server, [{ ...taskOf('a'), ...oddity, desiredState: 'shutdown' }, taskOf('c')]);
      expect(running(server)).toEqual(['c']);
    },
  );
});

test('a volume with a new access mode is left out, and the others are kept', () => {
  const volume = (name: string, mode: string) => ({
    ...{ id: idOf(name), publication: 'p', desired: 'published', driver: 'disks', volumeId: name, readOnly: false },
    ...{ capability: { mode }, volumeContext: {}, publishContext: {}, secrets: {} },
  });
  const volumes = [volume('a', 'SINGLE_NODE_MULTI_WRITER'), volume('b', 'SINGLE_NODE_WRITER')];
  const set = { protocol: 1, kind: 'complete', epoch: 1, version: 1, tasks: [], specs: [], volumes };
  expect(ReceivedAssignments.parse(set).volumes).toEqual([volumes[1]]);
});

test('an ingress port with a new protocol is left out, and its service is kept', () => {
  const ports = ['sctp', 'tcp'].map((protocol) => ({ protocol, published: 80, target: 80 }));
  const service = { id: idOf('web'), name: 'web', aliases: [], ports, endpoints: [] };
  expect(ReceivedView.shape.services.parse([service])).toEqual([{ ...service, ports: [ports[1]] }]);
});
