import { Resolver as Client } from 'node:dns/promises';
import { existsSync } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { divertedNames } from '../../../agent/network/dns/engine-queries.ts';
import { dismissResolver, Resolver } from '../../../agent/network/dns/resolver.ts';
import type { DnsPorts } from '../../../agent/network/dns/sockets.ts';
import { dnsRules, portsIn } from '../../../agent/network/host/rules/dns.ts';
import { systemClock } from '../../../core/util/clock.ts';
import { built, eventually } from '../../support/lab/index.ts';
import { serviceOf, viewOf } from '../../support/network-views.ts';
import { recordingLog, seededRandom } from '../fixtures.ts';

const BROKEN = [process.execPath, '--eval', 'console.error("no such build"); process.exit(1)', '--'];

function knowing(...addresses: string[]) {
  const view = viewOf('net', 1, { attachable: true, services: [serviceOf('web', addresses)] });
  const tasks = [{ addresses: [{ address: '127.0.0.1', networkId: view.id }], hasOwnResolvers: false }];
  return { views: [view], tasks, upstream: [], engineSocket: undefined };
}

function ask(port: number) {
  const client = new Client({ tries: 1 });
  client.setServers([`127.0.0.1:${port}`]);
  return client.resolve4('web');
}

async function node() {
  const dataDir = await mkdtemp(join(tmpdir(), 'starling-resolver-'));
  onTestFinished(() => dismissResolver(dataDir).then(() => rm(dataDir, { recursive: true })));
  const warn = vi.fn();
  const agent = (program: string[], former: Partial<DnsPorts> = {}) => {
    const scope = { clock: systemClock, random: seededRandom(), log: { ...recordingLog(), warn } };
    const resolver = new Resolver({ ...scope, dataDir, program, host: '127.0.0.1', formerPorts: async () => former });
    onTestFinished(() => resolver.close());
    return resolver;
  };
  return { dataDir, agent, warn };
}

test('an agent whose resolver cannot start says so once, and answers by itself', async () => {
  const { agent, warn } = await node();
  const resolver = agent(BROKEN);
  const ports = await resolver.serve(knowing('10.1.1.1'));
  expect(await resolver.serve(knowing('10.1.1.2'))).toEqual(ports);
  expect(await ask(ports.udp)).toEqual(['10.1.1.2']);
  expect(warn.mock.calls).toEqual([[{ reason: 'the resolver did not start: no such build' }, expect.any(String)]]);

  // Its ports are taken, so another gets new ones.
  const other = await (await node()).agent(BROKEN, ports).serve(knowing('10.1.1.3'));
  expect([await ask(ports.udp), await ask(other.udp)]).toEqual([['10.1.1.2'], ['10.1.1.3']]);
});

test('a resolver outlasts its agent and a successor that cannot start, and ends when it is dismissed', async () => {
  const { dataDir, agent, warn } = await node();
  const first = agent(await built('starling-agent'));
  const ports = await first.serve(knowing('10.1.1.1'));
  await first.close();
  const second = agent(BROKEN);
  expect(await second.serve(knowing('10.1.1.2'))).toEqual(ports);
  expect(await ask(ports.udp)).toEqual(['10.1.1.1']);
  expect(warn).toHaveBeenCalledWith({ reason: expect.stringContaining('no such build') }, expect.any(String));

  await second.dismiss();
  expect(existsSync(join(dataDir, 'resolver'))).toBe(false);
  await eventually('its port is closed', () => expect(ask(ports.udp)).rejects.toThrow('ECONNREFUSED'));
});

test('the engine gets as many addresses as fit, as it cannot ask again over TCP', async () => {
  const many = Array.from({ length: 200 }, (_, at) => `10.1.2.${at}`);
  const { engine } = await (await node()).agent(BROKEN).serve(knowing(...many));
  expect((await ask(engine)).length).toBeGreaterThanOrEqual(30);
});

test("only the one-label names of attachable networks are diverted, and an operator's text stays out of the rules", () => {
  const services = [serviceOf('Web', [], { aliases: ['example.com', '"; flush ruleset'] })];
  const namesOf = (fields: object) => divertedNames(viewOf('net', 1, { services, ...fields }));
  expect(namesOf({ attachable: true })).toEqual(['web', 'tasks.web']);
  expect([namesOf({}), namesOf({ attachable: true, internal: true })]).toEqual([[], []]);
});

test("the resolver's ports are read back from the rules, also from those of the first release", () => {
  const released = 'udp dport 53 dnat to 10.1.0.2:40002\ntcp dport 53 dnat to 10.1.0.2:40001';
  const ports = { udp: 40002, tcp: 40001, engine: 40003 };
  const diverting = dnsRules([], { ports, upstream: ['127.0.0.53'], diverted: ['web'] }).join('\n');
  expect([portsIn(released), portsIn(`${released}\n${diverting}`)]).toEqual([{ ...ports, engine: undefined }, ports]);
});
