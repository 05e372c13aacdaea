import { createServer, type IncomingHttpHeaders } from 'node:http';
import { isIP } from 'node:net';
import { type Duplex, duplexPair } from 'node:stream';
import { text } from 'node:stream/consumers';
import type { Destination, Dialler } from '../../../functions/outbound/dialler.ts';

export interface SeenRequest {
  url: URL;
  headers: IncomingHttpHeaders;
  body: string;
}

export interface Answer {
  status?: number;
  headers?: Record<string, string>;
  body?: string;
  /** Sends the body, and then neither more nor an end. */
  stalls?: boolean;
}

/** Names and web servers in memory. No socket is ever opened, whatever the address. */
export class SimInternet implements Dialler {
  readonly dns = new Map<string, string[]>();
  /** By HOST or HOST:PORT. Dialling any other gets no answer. */
  readonly sites = new Map<string, (request: SeenRequest) => Answer>();
  readonly dialled: string[] = [];
  readonly requests: SeenRequest[] = [];
  readonly connections: Duplex[] = [];

  serve(host: string, site: (request: SeenRequest) => Answer, addresses = ['203.0.113.1']): void {
    this.dns.set(host.replace(/:\d+$/, ''), addresses);
    this.sites.set(host, site);
  }

  async resolve(host: string): Promise<string[]> {
    const addresses = this.dns.get(host);
    if (!addresses) throw Object.assign(new Error(`no such host ${host}`), { code: 'ENOTFOUND' });
    return addresses;
  }

  dial({ host, port, addresses }: Destination, signal: AbortSignal): Promise<Duplex> {
    this.dialled.push(...addresses);
    const { origin, host: name } = new URL(`https://${isIP(host) === 6 ? `[${host}]` : host}:${port}`);
    const site = this.sites.get(name);
    if (!site) return new Promise(() => undefined);
    const [near, far] = duplexPair();
    signal.addEventListener('abort', () => near.destroy());
    createServer(async (incoming, outgoing) => {
      const request = {
        url: new URL(incoming.url ?? '', origin),
        headers: incoming.headers,
        body: await text(incoming),
      };
      this.requests.push(request);
      const { status = 200, headers, body = '', stalls } = site(request);
      outgoing.writeHead(status, headers).write(body);
      if (!stalls) outgoing.end();
    }).emit('connection', far);
    this.connections.push(near);
    return Promise.resolve(near);
  }
}
