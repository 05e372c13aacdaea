import { createServer, type Socket } from 'node:net';
import { json } from 'node:stream/consumers';
import pLimit from 'p-limit';
import { listenUntilDismissed } from '../../runtime/companion.ts';
import { PROXY_ADDRESS, PROXY_SOCKET, type ProxyOrder, type ProxyPorts } from './contract.ts';
import { type Forwarder, forwardTcp, forwardUdp } from './forwarders.ts';

/** The proxy's whole life. */
export async function runProxy(dir: string): Promise<never> {
  const proxy = new PortProxy(PROXY_ADDRESS);
  const inTurn = pLimit(1);
  const serve = async (agent: Socket): Promise<void> => {
    const order = (await json(agent.iterator({ destroyOnReturn: false }))) as ProxyOrder;
    agent.end(JSON.stringify(await inTurn(() => proxy.obey(order))));
  };
  const server = createServer({ allowHalfOpen: true }, (agent) => {
    serve(agent.on('error', () => {})).catch(() => agent.destroy());
  });
  await listenUntilDismissed(server, dir, PROXY_SOCKET);
  process.exit(0);
}

/** Keeps a forwarder for each port of the last order. One that is ordered again stays where it is. */
export class PortProxy {
  readonly #address: string;
  readonly #forwarders = new Map<string, Forwarder>();
  #via: string | undefined;

  constructor(address: string) {
    this.#address = address;
  }

  async obey({ via, ports }: ProxyOrder): Promise<ProxyPorts> {
    const kept = new Set(via === this.#via ? ports : []);
    this.#via = via;
    for (const [key, forwarder] of this.#forwarders) {
      if (kept.has(key)) continue;
      forwarder.close();
      this.#forwarders.delete(key);
    }
    for (const key of ports.filter((each) => !this.#forwarders.has(each))) {
      const forward = key.endsWith('/udp') ? forwardUdp : forwardTcp;
      const forwarder = await forward(this.#address, { host: via, port: Number.parseInt(key, 10) }).catch(() => {});
      if (forwarder) this.#forwarders.set(key, forwarder);
    }
    return Object.fromEntries([...this.#forwarders].map(([key, { port }]) => [key, port]));
  }
}
