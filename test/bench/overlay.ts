// Throughput and latency between containers on two hosts, beside Swarm's overlay and the hosts' own link. The tools are
// the machine's, run in the containers' network namespaces.
import { expect, test } from 'vitest';
import type { NetworkCheck } from '../../core/protocol/network-check.ts';
import { messageOf } from '../../core/util/log.ts';
import { median, printTable, spread } from '../support/bench/figures.ts';
import { countFlags } from '../support/bench/flags.ts';
import { startSwarm } from '../support/bench/swarm.ts';
import { type DockerCli, type Engine, eventually, type Host, IMAGE, Lab } from '../support/lab/index.ts';
import { LiveCluster } from '../support/live-cluster.ts';

const { rounds, seconds } = countFlags({ rounds: 3, seconds: 2 });
const PINGS = 200;
const NETWORKS = { plain: [], encrypted: ['--opt=encrypted'] };

/** A host itself, or a container on it. */
interface End {
  host: Host;
  /** What runs a command there. */
  enter: string[];
  address: string;
}
type Link = [client: End, server: End];
type Sample = { megabits: number; roundTripMs: number };

/** Each network gets a service of its own name, with a task on every node. */
async function deploy(docker: DockerCli): Promise<void> {
  for (const [name, flags] of Object.entries(NETWORKS)) {
    await docker.run('network', 'create', '--driver=overlay', ...flags, name);
    const service = [`--name=${name}`, `--network=${name}`, '--mode=global', '--detach', '--no-resolve-image'];
    await docker.run('service', 'create', ...service, IMAGE, 'sleep', '1d');
  }
}

function taskOn({ docker, host }: Engine, service: string): Promise<End> {
  const find = async (): Promise<End> => {
    const id = await docker.run('ps', '--quiet', `--filter=label=com.docker.swarm.service.name=${service}`);
    if (!id) throw new Error('it has no container');
    const format = '--format={{.State.Pid}}{{range .NetworkSettings.Networks}} {{.IPAddress}}{{end}}';
    const [pid, address] = (await docker.run('inspect', format, id)).split(' ');
    return { host, address, enter: ['nsenter', `--net=/proc/${pid}/ns/net`] };
  };
  return eventually(`${service} runs on ${host.name}`, find, 20_000);
}

const ping = ([client, server]: Link, ...flags: string[]): Promise<string> =>
  client.host.run([...client.enter, 'busybox', 'ping', ...flags, server.address]);

/** Between the service's tasks on the first two nodes, once they reach each other. */
async function overlayLink(engines: Engine[], service: string): Promise<Link> {
  const link: Link = await Promise.all([taskOn(engines[0], service), taskOn(engines[1], service)]);
  await eventually('a ping is answered', () => ping(link, '-c1', '-W1'), 8_000);
  return link;
}

async function sample(link: Link): Promise<Sample> {
  const [client, server] = link;
  const pings = await ping(link, `-c${PINGS}`, '-i0.002');
  const times = [...pings.matchAll(/time=([\d.]+)/g)].map(([, ms]) => Number(ms));
  const listener = server.host.spawn([...server.enter, 'iperf3', '--server', '--one-off', '--forceflush']);
  await listener.waitFor(/listening/);
  const report = await client.host.run([...client.enter, 'iperf3', '-J', `-t${seconds}`, '-c', server.address]);
  await listener.stop();
  return { megabits: JSON.parse(report).end.sum_received.bits_per_second / 1e6, roundTripMs: median(times) };
}

/** Round by round, so that a slow spell of the machine falls on all alike. */
async function sampleAll(links: Map<string, Link>): Promise<Map<string, Sample[]>> {
  const samples = new Map([...links.keys()].map((name): [string, Sample[]] => [name, []]));
  for (let round = 0; round < rounds; round++) {
    for (const [name, link] of links) samples.get(name)?.push(await sample(link));
  }
  return samples;
}

async function untilPathIs({ starling }: LiveCluster, path: string): Promise<void> {
  const look = async (): Promise<void> => {
    const [{ Pairs }]: NetworkCheck[] = JSON.parse(await starling.run('network', 'check', '--json', 'encrypted'));
    expect(Pairs.find(({ Nodes }) => Nodes.every(({ Name }) => Name !== 'n3'))?.Path).toBe(path);
  };
  await eventually(`the path between n1 and n2 is ${path}`, look, 60_000);
}

test('overlay networks', { timeout: 300_000 + rounds * seconds * 10_000 }, async ({ onTestFinished }) => {
  const cluster = await LiveCluster.start('embedded');
  onTestFinished(() => cluster.close(), 120_000);
  const swarmLab = await Lab.create();
  onTestFinished(() => swarmLab.close(), 120_000);
  const [ours, theirs] = [cluster.nodes.map(({ engine }) => engine), await startSwarm(swarmLab)];
  await Promise.all([deploy(cluster.docker), deploy(theirs[0].docker)]);

  const [one, other] = ours.map(({ host }): End => ({ host, address: host.address, enter: [] }));
  const encrypted = await overlayLink(ours, 'encrypted');
  const links = new Map<string, Link>([
    ['The bare link', [one, other]],
    ['Swarm, plain', await overlayLink(theirs, 'plain')],
    ['Starling, plain', await overlayLink(ours, 'plain')],
  ]);
  // It needs a kernel with ESP.
  await overlayLink(theirs, 'encrypted').then(
    (link) => links.set('Swarm, encrypted', link),
    (error) => console.log(`Swarm's encrypted overlay carries nothing here. ${messageOf(error).split('\n')[0]}`),
  );
  links.set('Starling, encrypted', encrypted);
  await untilPathIs(cluster, 'direct');
  const direct = await sampleAll(links);

  await cluster.lab.block('n1', 'n2');
  await untilPathIs(cluster, 'relayed');
  const relayed = await sampleAll(new Map([['Starling, encrypted and relayed', encrypted]]));

  const isKernel = (await one.host.run(['ip', '-brief', 'link', 'show', 'type', 'wireguard'])) !== '';
  console.log(`${rounds} rounds of ${seconds} s, with ${isKernel ? "the kernel's WireGuard" : 'wireguard-go'}`);
  printTable([
    ['Median (least–most)', 'One TCP stream, Mbit/s', 'Round trip, ms'],
    ...[...direct, ...relayed].map(([name, samples]) => [
      name,
      spread(
        samples.map(({ megabits }) => megabits),
        0,
      ),
      spread(
        samples.map(({ roundTripMs }) => roundTripMs),
        3,
      ),
    ]),
  ]);
});
