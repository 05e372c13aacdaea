import { expect, test, vi } from 'vitest';
import { AGENT_API } from '../../../core/protocol/agent.ts';
import { VERSION } from '../../../core/util/version.ts';
import { Inbox } from '../../../functions/requests/inbox.ts';
import { tell } from '../../../functions/requests/tell.ts';
import { simulate } from '../../support/sim/cluster.ts';
import { FakeDataPlane } from '../../support/sim/data-plane.ts';

/** A cluster whose one node has said this of its agent. */
async function described(Agent: object | undefined) {
  const sim = await simulate({ nodes: 1 });
  const { id, secret, address, engine } = sim.node('n1');
  await sim.clientWith(secret).ok('PUT', `${AGENT_API}/description`, {
    address,
    description: { ...engine.description, Agent },
  });
  return { sim, id, send: vi.spyOn(sim.queues, 'send') };
}

test("a node shows its agent's version, and the features of the modules that it has", async () => {
  const sim = await simulate({ nodes: 1 });
  await sim.addNode({}, 'Worker', new FakeDataPlane());
  const agentOf = async (name: string) => (await sim.docker.get(`/nodes/${name}`)).Description.Agent;
  const Features = ['request/exec', 'request/logs', 'request/ordered-logs', 'request/signal', 'request/volume-call'];
  expect(await agentOf('n1')).toEqual({ Version: VERSION, Features });
  const ofNetworks = ['ingress/local', 'network/driver-options', 'request/network-probe'];
  expect((await agentOf('n2')).Features).toEqual([...ofNetworks, ...Features].sort());
});

test.each([
  [undefined, 'exec', undefined],
  [undefined, 'logs', undefined],
  [undefined, 'signal', undefined],
  [undefined, 'volume-call', undefined],
  [undefined, 'tunnel', 'the agent on n1 takes no "tunnel" requests; upgrade it'],
  [{ Version: '9.0.0', Features: ['request/tunnel'] }, 'tunnel', undefined],
  [{ Version: '9.0.0', Features: [] }, 'exec', 'the agent on n1, version 9.0.0, takes no "exec" requests; upgrade it'],
])('an agent described as %j, asked for %s, is refused with %s', async (agent, type, error) => {
  const { sim, id, send } = await described(agent);
  send.mockResolvedValue();
  const deadline = sim.clock.now() + 60_000;
  const inbox = await Inbox.open(sim.context, deadline);
  await inbox.ask(id, type, {});
  expect(inbox.isSettled).toBe(false);
  const ends = [];
  for await (const { end } of inbox.collect()) ends.push(end);
  expect(ends).toEqual(error ? [{ error }] : []);
  expect(inbox.isSettled).toBe(error !== undefined);
  expect(await tell(sim.context, id, type, {}, deadline).catch(({ message }) => message)).toBe(error);
  expect(send).toHaveBeenCalledTimes(error ? 0 : 2);
});

test('the operator is told which node to upgrade, and nothing runs', async () => {
  const { sim } = await described({ Version: '9.0.0', Features: [] });
  await sim.docker.create('web');
  await sim.advance(1);
  const reply = await sim.until(sim.docker.ok('POST', '/starling/exec', { Target: 'web', Command: ['echo'] }));
  expect(reply).toMatch(/the agent on n1, .* upgrade it/);
  expect(sim.running()[0].received).toEqual([]);
});
