import { join } from 'node:path';
import { expect } from 'vitest';
import { EmulatedAws } from './aws/emulated-aws.ts';
import {
  built,
  type DockerCli,
  type Engine,
  type EngineOptions,
  type Environment,
  eventually,
  type Host,
  IMAGE,
  Lab,
  type Process,
  type RouterOptions,
  StarlingCli,
} from './lab/index.ts';

export const BACKENDS = ['embedded', 'aws'] as const;
export type Backend = (typeof BACKENDS)[number];

const PORT = 2378;

interface Shape {
  size?: number;
  /** For n1, n2 and so on. */
  engines?: EngineOptions[];
  /** NAT routers by name, each with the names of the nodes behind it. */
  routers?: Record<string, RouterOptions & { nodes: string[] }>;
  /** Without it, the backend's own default. */
  heartbeatMs?: number;
  /** Given to a node's agent each time that it starts. */
  agentFlags?: (host: Host) => string[];
  /** Only on the embedded backend. */
  serverFlags?: (hub: Host) => string[];
  /** For the agents and the embedded server. */
  env?: Environment;
}

interface ControlPlane {
  adminToken: string;
  /** Only on that backend. */
  aws?: EmulatedAws;
  /** What a client needs in order to trust the server. */
  trust: Environment;
  /** A crash of the embedded server; on AWS, no function runs. */
  beginOutage(): Promise<void>;
  endOutage(): Promise<void>;
}

/** A host with a real engine and the built agent. */
export class LiveNode {
  readonly name: string;
  readonly host: Host;
  agent!: Process;

  constructor(
    readonly engine: Engine,
    private readonly server: string,
    private readonly env: Environment,
    private readonly flags: string[] = [],
  ) {
    this.host = engine.host;
    this.name = engine.host.name;
  }

  /** Without a join token, the agent resumes the identity that it has. */
  async startAgent(joinToken?: string, ...flags: string[]): Promise<void> {
    const command = [
      ...(await built('starling-agent')),
      ...(joinToken ? [`--join-token=${joinToken}`] : []),
      `--server=${this.server}`,
      `--data-dir=${join(this.host.dir, 'agent')}`,
      `--docker-host=${this.engine.url}`,
      `--advertise-addr=${this.host.address}`,
      ...this.flags,
      ...flags,
    ];
    this.agent = this.host.spawn(command, { env: this.env });
  }

  /** The IDs of a service's running containers, sorted, as the engine itself tells them. */
  async containers(service: string): Promise<string[]> {
    const filter = `--filter=label=com.docker.swarm.service.name=${service}`;
    return (await this.engine.docker.lines('ps', '--quiet', '--no-trunc', filter)).sort();
  }
}

/** A control plane in a lab's hub, nodes n1, n2…, and the stock CLI set up over TLS with an admin's token. */
export class LiveCluster {
  private constructor(
    readonly lab: Lab,
    readonly server: string,
    readonly controlPlane: ControlPlane,
    readonly nodes: LiveNode[],
    readonly starling: StarlingCli,
    readonly docker: DockerCli,
  ) {}

  /** n1 is a manager, and the rest are workers. It takes a while, so share one among the tests of a file. */
  static async start(backend: Backend, shape: Shape = {}): Promise<LiveCluster> {
    const lab = await Lab.create();
    try {
      return await LiveCluster.assemble(lab, backend, shape);
    } catch (error) {
      console.error(lab.logs());
      await lab.close();
      throw error;
    }
  }

  private static async assemble(
    lab: Lab,
    backend: Backend,
    { size = 3, engines: engineOptions = [], routers = {}, heartbeatMs, agentFlags, serverFlags, env }: Shape,
  ): Promise<LiveCluster> {
    const server = `https://${lab.hub.address}:${PORT}`;
    for (const [name, options] of Object.entries(routers)) await lab.addRouter(name, options);
    const addEngine = (name: string, options?: EngineOptions): Promise<Engine> => {
      const site = Object.keys(routers).find((router) => routers[router].nodes.includes(name));
      return lab.addEngine(name, options, site === undefined ? undefined : lab.router(site));
    };
    const [controlPlane, engines] = await Promise.all([
      backend === 'aws' ? startEmulatedAws(lab) : startEmbedded(lab, PORT, serverFlags?.(lab.hub), env),
      Promise.all(Array.from({ length: size }, (_, index) => addEngine(`n${index + 1}`, engineOptions[index]))),
      built('starling-agent'),
    ]);
    const { trust, adminToken } = controlPlane;
    const starling = await StarlingCli.on(lab.hub, { ...trust, STARLING_SERVER: server, STARLING_TOKEN: adminToken });
    const docker = await starling.docker();
    if (heartbeatMs) await docker.run('swarm', 'update', `--dispatcher-heartbeat=${heartbeatMs}ms`);
    const nodes = engines.map(
      (engine) => new LiveNode(engine, server, { ...trust, ...env }, agentFlags?.(engine.host)),
    );
    for (const [index, node] of nodes.entries()) {
      await node.startAgent(await docker.run('swarm', 'join-token', '--quiet', index === 0 ? 'manager' : 'worker'));
    }
    const cluster = new LiveCluster(lab, server, controlPlane, nodes, starling, docker);
    // The server lists a node before its agent has saved the reply to its join.
    await Promise.all(nodes.map(({ agent }) => agent.waitFor(/connected to the control plane/)));
    await cluster.untilNodesAre('Ready');
    return cluster;
  }

  /** The same hosts before a new, empty control plane on the next port. Their agents are not started. */
  async withNewControlPlane(backend: Backend): Promise<LiveCluster> {
    const { lab } = this;
    const port = Number(new URL(this.server).port) + 1;
    const server = `https://${lab.hub.address}:${port}`;
    const controlPlane = await (backend === 'aws' ? startEmulatedAws(lab, port) : startEmbedded(lab, port));
    const { trust, adminToken } = controlPlane;
    const starling = this.starling.with({ ...trust, STARLING_SERVER: server, STARLING_TOKEN: adminToken });
    const nodes = this.nodes.map(({ engine }) => new LiveNode(engine, server, trust));
    return new LiveCluster(lab, server, controlPlane, nodes, starling, await starling.docker());
  }

  node(name: string): LiveNode {
    const node = this.nodes.find((each) => each.name === name);
    if (!node) throw new Error(`The cluster has no node ${name}.`);
    return node;
  }

  /** A service that sleeps, stops at once when asked and is restarted with no delay. This does not wait for it. */
  createSleeper(name: string, ...flags: string[]): Promise<string> {
    const brisk = ['--detach', '--no-resolve-image', '--init', '--restart-delay=0s'];
    return this.docker.run('service', 'create', `--name=${name}`, ...brisk, ...flags, IMAGE, 'sleep', '1d');
  }

  /** Each node's running containers of a service, in the order of `nodes`. */
  containers(service: string): Promise<string[][]> {
    return Promise.all(this.nodes.map((node) => node.containers(service)));
  }

  /** Waits until the engines run these numbers of containers, and gives their IDs. */
  untilSpread(service: string, counts: number[]): Promise<string[][]> {
    return eventually(`${service} runs as ${counts.join('/')}`, async () => {
      const containers = await this.containers(service);
      expect(containers.map((ids) => ids.length).join('/')).toBe(counts.join('/'));
      return containers;
    });
  }

  /** Waits until `docker service ls` shows, say, `6/6`. */
  async untilReplicas(service: string, replicas: string): Promise<void> {
    await eventually(`${service} shows ${replicas}`, async () => {
      const rows = await this.docker.lines('service', 'ls', '--format={{.Name}} {{.Replicas}}');
      // The CLI may add a remark, such as `(max 1 per node)`.
      expect(rows.map((row) => row.replace(/ \(max .*/, ''))).toContain(`${service} ${replicas}`);
    });
  }

  async untilNodesAre(status: 'Ready' | 'Down', names = this.nodes.map(({ name }) => name)): Promise<void> {
    await eventually(`${names.join(', ')} are ${status}`, async () => {
      const rows = await this.docker.lines('node', 'ls', '--format={{.Hostname}} {{.Status}}');
      for (const name of names) expect(rows).toContain(`${name} ${status}`);
    });
  }

  async close(): Promise<void> {
    await this.lab.close();
    expect(this.controlPlane.aws?.denials ?? []).toEqual([]);
  }
}

async function startEmbedded(
  { hub, trust }: Lab,
  port = PORT,
  flags: string[] = [],
  env: Environment = {},
): Promise<ControlPlane> {
  const dataDir = join(hub.dir, port === PORT ? 'server' : `server-${port}`);
  const starling = await StarlingCli.on(hub, { ...trust, ...env, STARLING_DATA_DIR: dataDir });
  let server: Process;
  const start = async (): Promise<void> => {
    server = starling.spawn('server', `--listen=${hub.address}:${port}`, ...flags);
    await server.waitFor(/"listening"/);
  };
  await start();
  return {
    adminToken: await starling.run('token', 'create', 'tests'),
    trust: {},
    beginOutage: async () => void (await server.stop('SIGKILL')),
    endOutage: start,
  };
}

async function startEmulatedAws(lab: Lab, port = PORT): Promise<ControlPlane> {
  const aws = await EmulatedAws.start(lab, port, port === PORT ? 'production' : 'trial');
  return {
    aws,
    adminToken: aws.adminToken,
    trust: lab.trust,
    beginOutage: () => aws.control('setOutage', true),
    endOutage: () => aws.control('setOutage', false),
  };
}
