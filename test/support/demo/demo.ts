import { Refusal } from '../../../cli/client/cluster.ts';
import { deploy } from '../../../cli/deploy/deploy.ts';
import { goalOfFile } from '../../../cli/deploy/goals.ts';
import type { Api } from '../../../cli/deploy/session.ts';
import type { Source } from '../../../cli/deploy/writer.ts';
import { LINKS_PATH } from '../../../core/protocol/dashboard.ts';
import { sleep } from '../../../core/util/clock.ts';
import type { Assets } from '../../../functions/dashboard/assets.ts';
import type { FakeDataPlane } from '../sim/data-plane.ts';
import { DockerClient } from '../sim/docker.ts';
import { DemoCluster } from './cluster.ts';
import { chatterOf, WEB_IMAGES } from './images.ts';
import { BACK_OFFICE, EDGE, MONITORING, shop, VOLUMES } from './stacks.ts';

const ROLLOUT_EVERY_MS = 60_000;
const CHATTER_EVERY_MS = 700;

/** Each is a host name, its cores and GiB, and its zone. */
const NODES: [string, number, number, string][] = [
  ['core-1', 4, 8, 'a'],
  ['core-2', 4, 8, 'b'],
  ['worker-1', 8, 16, 'a'],
  ['worker-2', 8, 16, 'b'],
  ['worker-3', 4, 16, 'c'],
];

const TOKENS = [
  { Name: 'ops', Role: 'admin' },
  { Name: 'ci', Role: 'admin', ExpiresInSeconds: 90 * 24 * 3600 },
  { Name: 'shop-team', Role: 'deployer', Stacks: ['shop'] },
  { Name: 'wallboard', Role: 'viewer' },
];

export interface DemoOptions {
  port?: number;
  assets: Assets;
  /** Whether a new release of the shop rolls out every minute or so. */
  rollouts?: boolean;
}

export interface Demo {
  cluster: DemoCluster;
  /** With no slash at the end. */
  url: string;
  /** An admin, as on the server's socket. */
  docker: DockerClient;
  /** By name. */
  tokens: Record<string, string>;
  /** For the holder of a token, by default the admin `ops`. */
  signInLink(token?: string): Promise<string>;
  /** Deploys as `ci`. */
  release: ReturnType<typeof deployer>;
  stop(): Promise<void>;
}

/** Resolves once the stacks have been written. Their tasks are then still starting. */
export async function startDemo({ port = 0, assets, rollouts = true }: DemoOptions): Promise<Demo> {
  const cluster = new DemoCluster();
  const { docker, clock } = cluster;
  await cluster.start(port, markedAsDemo(assets));
  await addNodes(cluster);
  const tokens: Record<string, string> = {};
  for (const token of TOKENS) tokens[token.Name] = (await docker.ok('POST', '/starling/tokens', token)).Token;
  for (const Name of VOLUMES) {
    const AccessMode = { Scope: 'single', Sharing: 'none', MountVolume: {} };
    const ClusterVolumeSpec = { AccessMode, CapacityRange: { RequiredBytes: 50 * 2 ** 30 } };
    await docker.ok('POST', '/volumes/create', { Name, Driver: 'disks', ClusterVolumeSpec });
  }

  const ending = new AbortController();
  const { signal } = ending;
  const release = deployer(cluster, clientWith(cluster, tokens.ci), signal);
  // A deploy refuses a service that fits no node, so one fits for a moment.
  await docker.updateNode('worker-3', { Labels: { zone: 'c', gpu: 'true' } });
  await Promise.all([
    release('shop', shop(WEB_IMAGES[0])),
    release('edge', EDGE),
    release('monitoring', MONITORING),
    release('backoffice', BACK_OFFICE, { detach: true }),
  ]);
  await docker.updateNode('worker-3', { Labels: { zone: 'c' } });

  async function keepReleasing(): Promise<void> {
    for (let count = 1; !signal.aborted; count++) {
      // A visitor may have removed something that it needs. The next round tries again.
      await release('shop', shop(WEB_IMAGES[count % WEB_IMAGES.length])).catch(() => {});
      await sleep(clock, ROLLOUT_EVERY_MS, signal);
    }
  }
  const running = Promise.all([rollouts && keepReleasing(), keepLogging(cluster, signal)]);

  return {
    ...{ cluster, docker, tokens, release, url: cluster.url },
    signInLink: async (token = tokens.ops) =>
      cluster.url + (await clientWith(cluster, token).ok('POST', LINKS_PATH)).Path,
    async stop() {
      ending.abort(new Error('the demo has stopped'));
      await running;
      await cluster.stop();
    },
  };
}

function markedAsDemo(assets: Assets): Assets {
  return async (path) => {
    const content = await assets(path);
    if (path !== 'index.html' || !content) return content;
    return Buffer.from(Buffer.from(content).toString().replace('<html', '<html data-demo'));
  };
}

async function addNodes(cluster: DemoCluster): Promise<void> {
  for (const [Hostname, cores, gib, zone] of NODES) {
    const Resources = { NanoCPUs: cores * 1e9, MemoryBytes: gib * 2 ** 30 };
    await cluster.addNode({ Hostname, Resources }, Hostname.startsWith('core') ? 'Manager' : 'Worker');
    await cluster.docker.updateNode(Hostname, { Labels: { zone } });
  }
  // Round trips are longer between zones.
  for (const [from, node] of cluster.nodes.entries()) {
    for (const [to, { id }] of cluster.nodes.entries()) {
      const roundTripMs = (NODES[from][3] === NODES[to][3] ? 0.2 : 0.9) + (from + to) * 0.03;
      (node.dataPlane as FakeDataPlane).prober.links.set(id, { roundTripMs });
    }
  }
}

function clientWith(cluster: DemoCluster, token: string): DockerClient {
  return new DockerClient((path, init) =>
    cluster.fetch(path, { ...init, headers: { ...init.headers, Authorization: `Bearer ${token}` } }),
  );
}

/** Gives `starling deploy`, without its output. */
function deployer({ clock, random }: DemoCluster, client: DockerClient, signal: AbortSignal) {
  const api: Api = {
    async call({ method = 'GET', path, headers, body: sent }, reply) {
      const { status, body } = await client.call(method, path, sent, headers);
      if (status >= 300) throw new Refusal(status, body.message, body.code);
      return reply.parse(body);
    },
    lastLines: async () => ({}),
  };
  const reporter = { say() {}, warn() {}, show() {} };
  return async (name: string, source: Source, { detach = false } = {}): Promise<void> => {
    const goalOf = (session) => goalOfFile(session, source, { resolveImage: 'never' });
    const session = { name, api, reporter, clock, random, signal };
    const { Outcome, Message } = await deploy(session, goalOf, { detach, timeoutMs: 120_000 });
    if (Outcome === 'failed') throw new Error(`cannot deploy ${name}: ${Message}`);
  };
}

async function keepLogging({ nodes, clock, random }: DemoCluster, signal: AbortSignal): Promise<void> {
  while (!signal.aborted) {
    for (const { image, log } of nodes.flatMap(({ engine }) => engine.running())) {
      const said = random(3) === 0 && chatterOf(image, random);
      if (said) log.write(`${said.line}\n`, { stream: said.isError ? 'stderr' : 'stdout' });
    }
    await sleep(clock, CHATTER_EVERY_MS, signal);
  }
}
