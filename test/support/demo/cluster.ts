import { createServer } from 'node:http';
import { getRequestListener } from '@hono/node-server';
import type { Meter } from '../../../agent/metrics/meter.ts';
import { terminalLog } from '../../../cli/terminal/log.ts';
import type { NodeDescription } from '../../../core/engine/node.ts';
import { CONTAINER_TUNNEL } from '../../../core/protocol/tunnel/container-calls.ts';
import { secureRandom } from '../../../core/util/ids.ts';
import { createApi } from '../../../functions/app/api.ts';
import type { Assets } from '../../../functions/dashboard/assets.ts';
import { DEFAULT_ADDRESS_POOL } from '../../../functions/networks/address-pool.ts';
import { EmbeddedQueues } from '../../../functions/queues/embedded-queues.ts';
import { JoinedTunnels } from '../../../functions/requests/tunnels/joined-tunnels.ts';
import { EmbeddedTable } from '../../../functions/store/adapters/embedded-table.ts';
import { Cleanup } from '../../../infra/local/cleanup.ts';
import { closerOf, listenOnPort } from '../../../infra/local/listen.ts';
import { startControlPlane } from '../../../infra/local/runner.ts';
import { serveUpgrades } from '../../../infra/local/upgrades.ts';
import { HttpClient } from '../../../platform/http-client.ts';
import { MemoryKeyring } from '../memory-keyring.ts';
import { MemoryStorage } from '../memory-storage.ts';
import { FakeDataPlane } from '../sim/data-plane.ts';
import { DockerClient } from '../sim/docker.ts';
import { SimInternet } from '../sim/internet.ts';
import { SimNode, type Surroundings } from '../sim/node.ts';
import { FakeStorage } from '../sim/storage.ts';
import { DemoClock } from './clock.ts';
import { IMAGES } from './images.ts';
import { DemoMeter } from './meter.ts';
import { toyShell } from './toy-shell.ts';

type Api = ReturnType<typeof createApi>;

/** The production control plane and agents in real time, with tables in memory and fake engines. */
export class DemoCluster implements Surroundings {
  readonly clock = new DemoClock();
  readonly random = secureRandom;
  readonly log = terminalLog('error', console.error);
  readonly queues = new EmbeddedQueues(this.clock, this.random);
  readonly storages = new Set<FakeStorage>();
  readonly nodes: SimNode[] = [];
  /** An admin, as on the server's socket. */
  readonly docker = new DockerClient(async (path, init) => this.#socket.request(path, init));
  /** With no slash at the end. */
  url = '';
  /** While false, a browser's connections are cut. The nodes carry on. */
  isReachable = true;
  readonly #disks = new FakeStorage();
  readonly #cleanup = new Cleanup();
  #socket: Api;
  #network: Api;

  async start(port: number, assets: Assets): Promise<void> {
    const { clock, random, log, queues } = this;
    this.#cleanup.add(() => clock.stop());
    const { context, stop } = await startControlPlane({
      ...{ clock, random, log, queues, assets },
      state: new EmbeddedTable(new MemoryStorage()),
      auxiliary: new EmbeddedTable(new MemoryStorage()),
      tunnels: new JoinedTunnels(),
      keyring: new MemoryKeyring(Buffer.alloc(32, 7)),
      // So that no registry or webhook is called.
      dialler: new SimInternet(),
      settings: { backend: 'embedded', pin: undefined, heartbeatMs: 5000, addressPool: DEFAULT_ADDRESS_POOL },
    });
    this.#cleanup.add(stop);
    this.#socket = createApi(context, { trusted: true });
    this.#network = createApi(context, { trusted: false });

    const serve = getRequestListener(this.#network.fetch);
    const server = createServer((request, response) =>
      this.isReachable ? serve(request, response) : request.destroy(),
    );
    serveUpgrades(server, this.#network);
    this.#cleanup.add(closerOf(server));
    this.url = `http://127.0.0.1:${await listenOnPort(server, { host: '127.0.0.1', port })}`;
  }

  stop(): Promise<void> {
    return this.#cleanup.run();
  }

  async addNode(description: Partial<NodeDescription>, role: 'Worker' | 'Manager' = 'Worker'): Promise<SimNode> {
    const node = new SimNode(this, `192.0.2.${this.nodes.length + 11}`, description);
    const client = new HttpClient(new URL(this.url), {});
    node.dataPlane = new FakeDataPlane();
    node.tunnelLink = { open: (path, call) => client.open(path, call), secret: async () => node.secret };
    Object.assign(node.engine, { tunnels: { [CONTAINER_TUNNEL]: toyShell(node.engine) } });
    for (const [image, behaviour] of Object.entries(IMAGES)) node.engine.setImage(image, behaviour);
    this.nodes.push(node);
    this.#cleanup.add(() => node.stop().then(() => client.close()));
    await node.addCsiPlugin(this.#disks);
    await node.start((await this.docker.get('/swarm')).JoinTokens[role]);
    return node;
  }

  meterOf = (node: SimNode): Meter => new DemoMeter(this.clock, node.engine);

  async fetch(path: string, init: RequestInit): Promise<Response> {
    return this.#network.request(path, init);
  }

  until<T>(promise: Promise<T>): Promise<T> {
    return promise;
  }
}
