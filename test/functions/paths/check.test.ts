import { expect, test } from 'vitest';
import { checkText } from '../../../cli/network/check-text.ts';
import { NetworkCheck } from '../../../core/protocol/network-check.ts';
import { simulate } from '../../support/sim/cluster.ts';
import { FakeDataPlane } from '../../support/sim/data-plane.ts';
import type { FakeLink } from '../../support/sim/prober.ts';

/** Nodes n1, n2… that all carry the network `net`. */
async function start(size = 3, fields: object = {}) {
  const cluster = await simulate({ nodes: 0 });
  const { docker } = cluster;
  for (let count = 0; count < size; count++) await cluster.addNode({}, 'Worker', new FakeDataPlane());
  await docker.ok('POST', '/networks/create', { Name: 'net', Driver: 'overlay', Attachable: true, ...fields });
  await cluster.advance(6);
  const proberOf = (name: string) => (cluster.node(name).dataPlane as FakeDataPlane).prober;
  const link = (a: string, b: string, there: FakeLink, back = there) => {
    proberOf(a).links.set(cluster.node(b).id, there);
    proberOf(b).links.set(cluster.node(a).id, back);
  };
  const read = (path: string, method = 'GET') => cluster.until(docker.ok(method, path));
  const check = async () => NetworkCheck.parse(await read('/starling/networks/net/check', 'POST'));
  const run = async (service: string, node: string) => {
    const Placement = { Constraints: [`node.hostname==${node}`] };
    await docker.create(service, { replicas: 1, TaskTemplate: { Networks: [{ Target: 'net' }], Placement } });
    await cluster.advance(2);
  };
  const problems = async (service: string, query = '') =>
    (await read(`/starling/diagnosis/services/${service}${query}`)).Problems;
  return { cluster, docker, proberOf, link, read, check, run, problems };
}

const paths = ({ Pairs }: NetworkCheck) => Pairs.map(({ Nodes: [a, b], Path }) => `${a.Name} ${b.Name} ${Path}`);
const NEAR = { roundTripMs: 1 };

test('a check gives each pair its path, and says which port to open and which MTU to set', async () => {
  const { link, check, read } = await start(4);
  expect(await read('/starling/networks/net/check')).toEqual({});
  expect(await check()).toMatchObject({ Result: 'ok', Summary: '6 of 6 paths work.', IsSample: false });

  link('n1', 'n2', {});
  link('n2', 'n3', { isHeard: true }, {});
  link('n3', 'n4', { roundTripMs: 21.456 }, { roundTripMs: 30, mtu: 1230 });
  const found = await check();
  expect(found.Result).toBe('broken');
  expect(await read('/starling/networks/net/check')).toEqual({ Check: found });
  expect(checkText(found)).toMatchInlineSnapshot(`
    "network net: 3 of 6 paths fail.

    NODE   PEER   PATH     ROUND TRIP   MTU
    n1     n2     none     -            -
    n2     n3     none     -            -
    n3     n4     direct   21.46 ms     1230
    n1     n3     direct   0.30 ms      1450
    n1     n4     direct   0.30 ms      1450
    n2     n4     direct   0.30 ms      1450

    error: n1 and n2 cannot reach each other on the network net.
      What to do: Open UDP 4789 on n1 from n2 (192.0.2.2), and on n2 from n1 (192.0.2.1). If NAT lies between them, which a plain network cannot cross, create the network again with \`--opt encrypted\`.

    error: n2 and n3 cannot reach each other on the network net.
      What to do: Open UDP 4789 on n3 from n2 (192.0.2.2). If NAT lies between them, which a plain network cannot cross, create the network again with \`--opt encrypted\`.

    error: Packets over 1230 bytes are lost between n3 and n4 on the network net, whose MTU is 1450, so large transfers hang.
      What to do: Mend the link's MTU, or create the network again with \`--opt com.docker.network.driver.mtu=1280\`."
  `);
});

test.for([68, 69, 576, 1229, 1448, 8949])('an MTU of %i is found to the byte', async (mtu) => {
  const { link, check } = await start(2, { Options: { 'com.docker.network.driver.mtu': '9000' } });
  link('n1', 'n2', { ...NEAR, mtu });
  expect((await check()).Pairs[0].MTU).toBe(mtu);
});

test("an encrypted network needs WireGuard's port", async () => {
  const { link, check } = await start(2, { Options: { encrypted: '' } });
  link('n1', 'n2', {});
  expect((await check()).Pairs[0].Fault?.Fix).toMatch(/^Open UDP 4790 on n1 from n2 \(192.0.2.2\), or on n2 from n1/);
});

test.for([
  [{ encrypted: '' }, 'relayed by n3'],
  [{}, 'direct'],
] as const)('with the options %o, a peer that WireGuard relays is %s', async ([Options, path]) => {
  const { cluster, check } = await start(3, { Options });
  const [n1, n2, n3] = cluster.nodes;
  (n2.dataPlane as FakeDataPlane).peerPaths.set(n1.id, { kind: 'relayed', relay: n3.id });
  const found = await check();
  expect(found.Result).toBe('ok');
  expect(checkText(found)).toMatch(new RegExp(`^n1 +n2 +${path} +0.30 ms`, 'm'));
});

test('a node that is down, silent, old or in trouble is shown as such, and not as a broken path', async () => {
  const { cluster, link, check, proberOf } = await start(6);
  await cluster.node('n3').stop();
  await cluster.advance(60);
  await cluster.node('n4').stop();
  cluster.node('n4').dataPlane = undefined;
  await cluster.node('n4').start();
  proberOf('n5').mtuOf = () => Promise.reject(new Error('no such device'));
  for (const name of ['n5', 'n6']) link('n1', name, {});
  await cluster.node('n6').stop();

  const found = await check();
  expect(found.Unchecked.map(({ Name, State }) => `${Name} ${State}`)).toEqual([
    'n3 down',
    'n4 old-agent',
    'n5 failed',
    'n6 silent',
  ]);
  expect(found.Unchecked[2].Reason).toContain('no such device');
  expect(paths(found)).toEqual([
    'n1 n2 direct',
    'n1 n5 unknown',
    'n1 n6 unknown',
    'n2 n5 direct',
    'n2 n6 direct',
    'n5 n6 unknown',
  ]);
  expect(found).toMatchObject({ Result: 'incomplete', Summary: '3 of 3 paths work. 4 nodes could not be checked.' });
});

test('a large network is sampled, and says so', async () => {
  const { check } = await start(22);
  expect(await check()).toMatchObject({
    Result: 'ok',
    IsSample: true,
    Summary: '200 of 200 paths work. This is a sample, which covers 22 of 22 nodes.',
  });
});

test('the host network, and one that is on no node, have no paths', async () => {
  const { docker } = await start(2);
  expect((await docker.call('POST', '/starling/networks/host/check')).status).toBe(400);
  expect((await docker.call('POST', '/starling/networks/missing/check')).status).toBe(404);
  expect(await docker.ok('POST', '/starling/networks/ingress/check')).toMatchObject({ Result: 'ok', Nodes: 0 });
});

test('`why` finds a broken path by itself, for the services that it parts, and forgets it once mended', async () => {
  const { link, run, problems, proberOf } = await start(4);
  await run('web', 'n1');
  await run('db', 'n2');
  await run('other', 'n3');
  link('n1', 'n2', {});
  // n4 carries the network, and has no task on it.
  link('n3', 'n4', {});
  expect(await problems('web')).toEqual([]);
  expect(proberOf('n1').probed.size).toBe(0);

  const problem = {
    Kind: 'broken-path',
    Severity: 'error',
    Cause: expect.stringContaining('n1 and n2 cannot reach each other on the network net'),
    Fix: expect.stringContaining('Open UDP 4789 on n1 from n2'),
  };
  expect(await problems('web', '?probe=1')).toEqual([problem]);
  expect(await problems('db')).toEqual([problem]);
  expect(await problems('other')).toEqual([]);

  link('n1', 'n2', NEAR);
  expect(await problems('web', '?probe=1')).toEqual([]);
  expect(await problems('db')).toEqual([]);
});

test('a broken ingress network is no problem for a service whose ports stay on their node', async () => {
  const { cluster, docker, link, problems } = await start(2);
  const publishing = (PublishedPort: number) => ({ EndpointSpec: { Ports: [{ PublishedPort, TargetPort: 80 }] } });
  await docker.create('mesh', publishing(80));
  await docker.create('local', { ...publishing(81), Labels: { 'starling.ingress': 'local' } });
  await cluster.advance(6);
  link('n1', 'n2', {});
  expect(await problems('mesh', '?probe=1')).toMatchObject([{ Cause: expect.stringContaining('network ingress') }]);
  expect(await problems('local', '?probe=1')).toEqual([]);
});

test('`status` checks a known fault again, and the dashboard believes it only while it is fresh', async () => {
  const { cluster, link, run, check, read, proberOf } = await start(2);
  const isHealthy = async () => (await read('/starling/diagnosis')).Healthy;
  const shown = async () => (await read('/starling/summaries/services/web')).Diagnosis.Problems.length;
  await run('web', 'n1');
  await run('db', 'n2');
  link('n1', 'n2', {});
  await check();
  expect(await shown()).toBe(1);

  proberOf('n1').probed.clear();
  await cluster.advance(180);
  expect([await shown(), proberOf('n1').probed.size]).toEqual([0, 0]);
  expect([await isHealthy(), await shown()]).toEqual([false, 1]);

  link('n1', 'n2', NEAR);
  expect([await isHealthy(), await shown()]).toEqual([true, 0]);
  proberOf('n1').probed.clear();
  expect([await isHealthy(), proberOf('n1').probed.size]).toEqual([true, 0]);
});
