import { EventEmitter, once } from 'node:events';
import { expect, test, vi } from 'vitest';
import { requestFeature } from '../../../core/protocol/features.ts';
import { CONTAINER_TUNNEL } from '../../../core/protocol/tunnel/container-calls.ts';
import { tunnelRequest } from '../../../core/protocol/tunnel/messages.ts';
import { TunnelStream } from '../../../core/protocol/tunnel/stream.ts';
import { createApi } from '../../../functions/app/api.ts';
import { changeNode } from '../../../functions/nodes/node-changes.ts';
import { JoinedTunnels } from '../../../functions/requests/tunnels/joined-tunnels.ts';
import { simulate } from '../../support/sim/cluster.ts';

const head = (headers = {}) => `${JSON.stringify({ status: 200, headers })}\n`;

/** A cluster whose one node answers each call on a container with `serve`, and a token that makes the calls. */
async function setUp(serve: (tunnel: TunnelStream) => void, Role = 'admin') {
  const sim = await simulate({ nodes: 1 });
  await sim.docker.create('web');
  await sim.advance(1);
  const [task] = await sim.docker.running('web');
  const Agent = { Version: '1', Features: [requestFeature(tunnelRequest(CONTAINER_TUNNEL))] };
  await changeNode(sim.context, task.NodeID, (node) => ({ ...node, description: { ...node.description, Agent } }));

  const tunnels = new JoinedTunnels();
  const create = tunnels.create.bind(tunnels);
  vi.spyOn(tunnels, 'create').mockImplementation(async (context, id, owners) => {
    await create(context, id, owners);
    const wire = tunnels.wire(context, { id, side: 'node', owner: owners.node });
    serve(new TunnelStream(wire, sim.clock, 'the client').on('error', () => {}));
  });
  const api = createApi({ ...sim.context, tunnels }, { trusted: false });
  const { Token } = await sim.docker.ok('POST', '/starling/tokens', { Name: 'caller', Role });
  const call = async (path: string, init = {}) =>
    api.request(path, { ...init, headers: { Authorization: `Bearer ${Token}` } });
  return { sim, task, call };
}

test("inspecting a task gives the task's ID to docker, which takes the last of Id and ID", async () => {
  const { sim, task, call } = await setUp((tunnel) => tunnel.end(`${head()}{"Id":"c1","DesiredState":"shutdown"}`));
  const reply = (await (await sim.until(call(`/containers/${task.ID}/json`))).json()) as object;
  expect(reply).toMatchObject({ Id: 'c1', ID: task.ID, DesiredState: 'running' });
  expect(Object.keys(reply).filter((key) => /^id$/i.test(key))).toEqual(['Id', 'ID']);
});

test.each([
  ['admin', { 'splunk-token': 'private' }],
  ['read-only', {}],
])("of the engine's log options, a token that is %s sees %o", async (role, Config) => {
  const container = { HostConfig: { LogConfig: { Type: 'splunk', Config: { 'splunk-token': 'private' } } } };
  const { sim, task, call } = await setUp((tunnel) => tunnel.end(head() + JSON.stringify(container)), role);
  for (const name of ['web.1', task.ID]) {
    const reply = await sim.until(call(`/containers/${name}/json`));
    expect(await reply.json()).toHaveProperty('HostConfig.LogConfig', { Type: 'splunk', Config });
  }
});

test.each([200, 500])('a reply of status %i that is read whole has a limit', async (status) => {
  const { sim, call } = await setUp((tunnel) => {
    tunnel.write(`${JSON.stringify({ status, headers: {} })}\n`);
    tunnel.end(Buffer.alloc(9 * 1024 * 1024));
  });
  const reply = await sim.until(call('/containers/web.1/top'));
  expect(reply.status).toBe(502);
  expect(await reply.json()).toEqual({ message: "the node's reply is larger than 8 MiB, which is the limit" });
});

test('a node sets only the headers that describe its content', async () => {
  const headers = { 'content-type': 'application/json', 'starling-ticket': '1', location: '/services' };
  const { sim, call } = await setUp((tunnel) => tunnel.end(`${head(headers)}{}`));
  const reply = await sim.until(call('/containers/web.1/top'));
  expect(Object.keys(headers).map((name) => reply.headers.get(name))).toEqual(['application/json', null, null]);
});

test('an upload ends when its token is revoked', async () => {
  const node = new EventEmitter();
  const opened = once(node, 'tunnel');
  const { sim, call } = await setUp((tunnel) => node.emit('tunnel', tunnel));
  const body = new ReadableStream({ start: (controller) => controller.enqueue(Buffer.from('the start')) });
  const replying = call('/containers/web.1/archive?path=/', { method: 'PUT', body, duplex: 'half' });
  const [tunnel] = await sim.until(opened);
  expect(String(await sim.until(once(tunnel, 'data')))).toBe('the start');
  await sim.advance(5);
  expect(tunnel.destroyed).toBe(false);
  await sim.docker.ok('DELETE', '/starling/tokens/caller');
  await sim.advance(3);
  expect(tunnel.destroyed).toBe(true);
  expect((await sim.until(replying)).ok).toBe(false);
});
