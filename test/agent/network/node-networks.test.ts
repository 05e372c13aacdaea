import { expect, test } from 'vitest';
import { sleep } from '../../../core/util/clock.ts';
import { blocks, leases } from '../../../functions/networks/records.ts';
import { simulate } from '../../support/sim/cluster.ts';
import { FakeDataPlane } from '../../support/sim/data-plane.ts';

async function start(size = 3, seed = 1) {
  const cluster = await simulate({ nodes: size, seed });
  const { docker, nodes } = cluster;
  const hosts = nodes.map(() => new FakeDataPlane());
  const restart = async (at: number) => {
    await nodes[at].stop();
    hosts[at].state = undefined;
    nodes[at].dataPlane = hosts[at];
    await nodes[at].start();
  };
  for (const at of nodes.keys()) await restart(at);
  const network = async (Name: string, fields: object = {}): Promise<string> =>
    (await docker.ok('POST', '/networks/create', { Name, Driver: 'overlay', ...fields })).Id;
  const addresses = async (service: string): Promise<string[]> =>
    (await docker.running(service)).map((task) => task.NetworksAttachments[0].Addresses[0]).sort();
  const claimed = async (id: string) => (await cluster.context.store.list(blocks(id))).length;
  return { cluster, docker, nodes, hosts, restart, network, addresses, claimed };
}

const subnet = (Subnet: string) => ({ IPAM: { Config: [{ Subnet }] } });
const on = (Target: string, replicas = 1) => ({ replicas, TaskTemplate: { Networks: [{ Target }] } });

test('a node carries only the networks that it needs, and gives back blocks and then its lease', async () => {
  const { cluster, docker, hosts, network, addresses, claimed } = await start();
  const id = await network('net', subnet('10.9.0.0/24'));
  await cluster.advance(1);
  expect(hosts.map(({ state }) => state)).toEqual([undefined, undefined, undefined]);

  await docker.create('web', on('net', 30));
  await cluster.advance(2);
  expect(new Set(await addresses('web')).size).toBe(30);
  expect(hosts.map(({ endpoints }) => endpoints.length)).toEqual([30, 30, 30]);
  const most = await claimed(id);

  await docker.scale('web', 1);
  await cluster.advance(15);
  expect(hosts.flatMap(({ networks }) => networks)).toEqual(['net']);
  expect(await claimed(id)).toBeLessThan(most / 2);

  await docker.ok('DELETE', '/services/web');
  await cluster.advance(15);
  expect(hosts.flatMap(({ networks }) => networks)).toEqual([]);
  expect(await cluster.context.store.list(leases(id))).toEqual([]);
});

test("an exhausted subnet is the task's error", async () => {
  const { cluster, docker, network, addresses } = await start(2);
  await network('tiny', subnet('10.9.0.0/28'));
  await docker.create('web', on('tiny', 14));
  await cluster.advance(2);
  // Of sixteen: the subnet's two, the reserved gateway, two nodes and the virtual IP.
  expect(new Set(await addresses('web')).size).toBe(10);
  const errors = (await docker.tasks('web')).flatMap(({ Status }) => Status.Err ?? []);
  expect(errors).toContainEqual(expect.stringContaining('tiny'));
});

test('ingress is set up on every node while a port is published', async () => {
  const { cluster, docker, hosts } = await start();
  await docker.create('web', { EndpointSpec: { Ports: [{ TargetPort: 80, PublishedPort: 8080 }] } });
  await cluster.advance(2);
  expect(hosts.map(({ networks, endpoints }) => [networks, endpoints.length])).toEqual(Array(3).fill([['ingress'], 1]));
  await docker.ok('DELETE', '/services/web');
  await cluster.advance(15);
  expect(hosts.flatMap(({ networks }) => networks)).toEqual([]);
});

type Started = Awaited<ReturnType<typeof start>>;

const CHANGES: [string, string, (started: Started) => Promise<unknown>][] = [
  ['an update', 'start-first', ({ docker }) => docker.setImage('web', 'app:2')],
  ['an update', 'stop-first', ({ docker }) => docker.setImage('web', 'app:2')],
  ['a scale-down', 'stop-first', ({ docker }) => docker.scale('web', 1)],
];

test.each(CHANGES)('in %s, %s, every node has dropped a task before it is told to stop', async (_, Order, change) => {
  const started = await start();
  const { cluster, docker, hosts, network } = started;
  await network('net', { Attachable: true });
  await docker.create('web', { ...on('net', 3), UpdateConfig: { Order, Parallelism: 1 } });
  await cluster.advance(2);
  const ids = () => cluster.running('web').map(({ task }) => task.id);
  const before = ids();
  // Announcements are lost, so each node is left to its heartbeat.
  const send = cluster.queues.send.bind(cluster.queues);
  cluster.queues.send = async (id, message) => (message.kind === 'network' ? undefined : send(id, message));
  await change(started);
  await cluster.watch(60, () => {
    const listed = hosts.map(({ endpoints }) => endpoints);
    for (const host of hosts) host.balanced = listed.flat().map(({ address }) => address);
    for (const endpoints of listed) {
      expect(endpoints.length).toBeGreaterThanOrEqual(Order === 'start-first' ? 3 : 1);
      expect(ids()).toEqual(expect.arrayContaining(endpoints.map(({ taskId }) => taskId)));
    }
  });
  expect(ids().filter((id) => before.includes(id)).length).toBeLessThan(2);
});

async function webOnOneNode(replicas?: number) {
  const started = await start(1);
  await started.network('net');
  await started.docker.create('web', on('net', replicas));
  await started.cluster.advance(2);
  return started;
}

test('a withdrawn task runs on while it is called, but not for ever', async () => {
  const { cluster, docker, hosts } = await webOnOneNode(3);
  const running = () => cluster.running('web').map(({ task }) => task.attachments?.[0].address);
  const [, forAWhile = '', forEver = ''] = running();
  hosts[0].calls = [forAWhile, forEver];
  await docker.scale('web', 0);
  await cluster.advance(6);
  expect(running()).toEqual([forAWhile, forEver]);
  hosts[0].calls = [forEver];
  await cluster.advance(1);
  expect(running()).toEqual([forEver]);
  await cluster.advance(6);
  expect(running()).toEqual([]);
});

test('a task that is called runs on also when its own node is slow to hear of the withdrawal', async () => {
  const { cluster, docker, hosts } = await webOnOneNode();
  hosts[0].calls = cluster.running('web').map(({ task }) => task.attachments[0].address);
  const fetch = cluster.fetch.bind(cluster);
  cluster.fetch = async (path, init) => {
    if (path.includes('/networks/')) await sleep(cluster.clock, 5_500);
    return fetch(path, init);
  };
  await docker.scale('web', 0);
  await cluster.advance(21);
  expect(cluster.running('web')).toHaveLength(1);
  await cluster.advance(3);
  expect(cluster.running('web')).toEqual([]);
});

test('a task that a lagging node still balances to runs on for longer, but not for ever', async () => {
  const { cluster, docker, hosts } = await webOnOneNode();
  hosts[0].balanced = cluster.running('web').map(({ task }) => task.attachments[0].address);
  await docker.scale('web', 0);
  await cluster.advance(31);
  expect(cluster.running('web')).toHaveLength(1);
  await cluster.advance(3);
  expect(cluster.running('web')).toEqual([]);
});

test.each([
  ['runs on while the control plane goes on listing it, but not for ever', true, 30, 34],
  ['is not held up by a control plane that has gone', false, 5, 8],
])('a task that is told to stop %s', async (_, isAnswering, runsFor, endsBy) => {
  const { cluster, docker, hosts } = await webOnOneNode();
  const [view] = hosts[0].state.views;
  const fetch = cluster.fetch.bind(cluster);
  const stale = async () => (isAnswering ? Response.json(view) : new Response('', { status: 503 }));
  cluster.fetch = (path, init) => (path.split('?')[0].endsWith(`/networks/${view.id}`) ? stale() : fetch(path, init));
  await docker.scale('web', 0);
  await cluster.advance(runsFor);
  expect(cluster.running('web')).toHaveLength(1);
  await cluster.advance(endsBy - runsFor);
  expect(cluster.running('web')).toEqual([]);
});

test('a host that is slow to tell who is called holds a stop up no longer than callers would', async () => {
  const { cluster, docker, hosts } = await webOnOneNode();
  hosts[0].called = () => new Promise(() => {});
  await docker.scale('web', 0);
  await cluster.advance(13);
  expect(cluster.running('web')).toEqual([]);
});

test('a host that cannot tell who is called stops its tasks all the same', async () => {
  const { cluster, docker, hosts } = await webOnOneNode();
  hosts[0].called = () => Promise.reject(new Error('nft: no such set'));
  await docker.scale('web', 0);
  await cluster.advance(3);
  expect(cluster.running('web')).toEqual([]);
});

test('heartbeats repair announcements that were lost', async () => {
  const { cluster, docker, hosts, network } = await start(2);
  const send = cluster.queues.send.bind(cluster.queues);
  cluster.queues.send = async (nodeId, message) => (message.kind === 'network' ? undefined : send(nodeId, message));
  await network('net', { Attachable: true });
  await docker.create('web', on('net'));
  await cluster.advance(20);
  expect(hosts.map(({ endpoints }) => endpoints.length)).toEqual([1, 1]);
});

test('a restarted agent rebuilds from its disk, and skips an entry that is malformed', async () => {
  const { cluster, docker, nodes, hosts, restart, network } = await start(1);
  await network('net', { Options: { encrypted: '' } });
  await docker.create('web', on('net', 2));
  await cluster.advance(2);
  const before = hosts[0].state;
  expect(before).toMatchObject({ presharedKey: expect.any(String), tasks: [{}, {}] });

  cluster.isReachable = false;
  await nodes[0].stop();
  const saved = JSON.parse(nodes[0].disk.documents.get('networks') ?? '');
  nodes[0].disk.documents.set('networks', JSON.stringify({ ...saved, networks: [{ id: 7 }, null, ...saved.networks] }));
  await restart(0);
  expect(hosts[0].state).toEqual(before);
});

test('a node whose record is damaged learns its addresses again, and gives none out twice', async () => {
  const { cluster, docker, nodes, restart, network, addresses } = await start(1);
  await network('net');
  await docker.create('web', on('net', 3));
  await cluster.advance(2);
  await nodes[0].stop();
  nodes[0].disk.documents.set('networks', '{');
  await restart(0);
  await docker.scale('web', 6);
  await cluster.advance(2);
  expect(new Set(await addresses('web')).size).toBe(6);
  expect(nodes[0].engine.starts).toHaveLength(6);
});

test('a task waits, and says why, while its network cannot be built', async () => {
  const { cluster, docker, hosts, network } = await start(1);
  hosts[0].problems.set(await network('net'), 'the pool overlaps');
  await docker.create('web', on('net'));
  await cluster.advance(3);
  expect(await docker.tasks('web')).toMatchObject([{ Status: { State: 'preparing', Err: 'the pool overlaps' } }]);
  hosts[0].problems.clear();
  await cluster.advance(3);
  expect(await docker.replicas('web')).toBe('1/1');
});

test('a removed network stays on a node for as long as a plain container is on it', async () => {
  const { cluster, docker, hosts, network } = await start(2);
  const id = await network('net', { Attachable: true });
  await cluster.advance(2);
  hosts[0].busy.add(id);
  await docker.ok('DELETE', '/networks/net');
  await cluster.advance(15);
  expect(hosts.map(({ networks }) => networks)).toEqual([['net'], []]);
  hosts[0].busy.clear();
  await cluster.advance(5);
  expect(hosts[0].networks).toEqual([]);
});

const SUBNET = { IPAM: { Config: [{ Subnet: '10.9.0.0/24' }] } };

test.each([
  ['name', 'net', { Attachable: true }],
  ['subnet', 'other', SUBNET],
])("a network with the %s of a removed one waits for that one's containers, and says so", async (_, name, fields) => {
  const { cluster, docker, hosts, network } = await start(1);
  const old = await network('net', { Attachable: true, ...SUBNET });
  await cluster.advance(2);
  hosts[0].busy.add(old);
  await docker.ok('DELETE', '/networks/net');
  await network(name, fields);
  await docker.create('web', on(name));
  await cluster.advance(10);
  expect(hosts[0].state?.views.map(({ id }) => id)).toEqual([old]);
  expect((await docker.tasks('web'))[0].Status.Err).toContain('`docker ps --filter network=net`');
  hosts[0].busy.clear();
  await cluster.advance(6);
  expect(await docker.replicas('web')).toBe('1/1');
});

test('a network that was pruned from the engine is put back at once', async () => {
  const { cluster, hosts, network } = await start(1);
  await network('net', { Attachable: true });
  await cluster.advance(10);
  hosts[0].prune();
  await cluster.advance(0);
  expect(hosts[0].networks).toEqual(['net']);
});

test('nodes change to the next key at its time, also with the control plane away', async () => {
  const { cluster, docker, hosts, network } = await start(2);
  await network('net', { Attachable: true, Options: { encrypted: '' } });
  await cluster.advance(2);
  const keys = () => hosts.map(({ state }) => state?.presharedKey);
  const [old] = keys();
  await docker.ok('POST', '/starling/network-keys/rotate');
  await cluster.advance(1);
  cluster.isReachable = false;
  await cluster.advance(13);
  expect(keys()).toEqual([old, old]);
  await cluster.advance(2);
  expect(new Set([old, ...keys()]).size).toBe(2);
  expect(keys()).not.toContain(old);
});

test('a removed node drops its networks', async () => {
  const { cluster, docker, nodes, hosts, network } = await start(1);
  await network('net', { Attachable: true });
  await cluster.advance(2);
  expect(hosts[0].networks).toEqual(['net']);
  await docker.ok('DELETE', `/nodes/${nodes[0].id}?force=1`);
  await cluster.advance(15);
  expect(hosts[0].networks).toEqual([]);
});

test.each([1, 2, 3])(
  'no address is in use twice through scaling, restarts and lost replies (seed %i)',
  async (seed) => {
    const { cluster, docker, nodes, restart, network } = await start(3, seed);
    const { random } = cluster;
    await network('net', subnet('10.9.0.0/26'));
    await docker.create('web', on('net'));
    let losesReplies = true;
    const fetch = cluster.fetch.bind(cluster);
    cluster.fetch = async (path, init) => {
      const reply = await fetch(path, init);
      if (losesReplies && path.includes('/networks/') && random(4) === 0) throw new Error('connection reset');
      return reply;
    };
    const inUse = () => cluster.running('web').map(({ task }) => task.attachments?.[0].address);
    for (let round = 0; round < 12; round++) {
      await docker.scale('web', random(3) === 0 ? 0 : random(20));
      if (random(2) === 0) await restart(random(nodes.length));
      await cluster.watch(1 + random(7), () => expect(new Set(inUse()).size).toBe(inUse().length));
    }
    losesReplies = false;
    await docker.scale('web', 30);
    await cluster.advance(30);
    expect(new Set(inUse()).size).toBe(30);
  },
);
