import http from 'node:http';
import https from 'node:https';
import { isIP, type Socket } from 'node:net';
import type { ConnectionOptions } from 'node:tls';
import { HttpsProxyAgent } from 'https-proxy-agent';
import ipaddr from 'ipaddr.js';
import { hostOf, isLoopback } from './hosts.ts';

const TUNNEL_TIMEOUT_MS = 10_000;

/** The proxy on the way to a host, if any. The variables are read as Docker reads them, so one setting serves both. */
export function proxyFor(host: string, port: number, env: NodeJS.ProcessEnv = process.env): URL | undefined {
  const setting = (env.HTTPS_PROXY || env.https_proxy)?.trim();
  const exemptions = (env.NO_PROXY || env.no_proxy || '').toLowerCase().split(/[\s,]+/);
  const isExempt = exemptions.some((entry) => entry !== '' && exempts(entry, host.toLowerCase(), port));
  if (!setting || isLoopback(host) || isExempt) return undefined;
  const text = setting.includes('://') ? setting : `http://${setting}`;
  const proxy = URL.canParse(text) ? new URL(text) : undefined;
  if (proxy?.protocol === 'http:' || proxy?.protocol === 'https:') return proxy;
  // The setting is not quoted, as it may hold a password.
  throw new Error('HTTPS_PROXY must be an http:// or https:// URL, such as http://proxy.example.com:3128');
}

function exempts(entry: string, host: string, port: number): boolean {
  if (entry === '*') return true;
  if (ipaddr.isValidCIDR(entry)) {
    const range = ipaddr.parseCIDR(entry);
    const address = isIP(host) ? ipaddr.process(host) : undefined;
    return address?.kind() === range[0].kind() && address.match(range);
  }
  const [, name = entry, onlyPort] = (!isIP(entry) && /^\[?(.*?)\]?(?::(\d+))?$/.exec(entry)) || [];
  if (onlyPort !== undefined && Number(onlyPort) !== port) return false;
  if (isIP(host)) return isIP(name) !== 0 && ipaddr.process(name).toString() === ipaddr.process(host).toString();
  return /^\*?\./.test(name) ? host.endsWith(name.replace('*', '')) : host === name || host.endsWith(`.${name}`);
}

/** Whom to accept as the server. Without any of these, the system's roots decide. */
export type Trust = Pick<ConnectionOptions, 'ca' | 'checkServerIdentity' | 'rejectUnauthorized'>;

/** Connections to one server. Those with TLS honour `HTTPS_PROXY`, and end at the server, so the proxy sees no credential. */
export function poolFor(url: URL, trust: Trust, options: http.AgentOptions = {}): http.Agent {
  if (url.protocol === 'http:') return new http.Agent(options);
  const proxy = proxyFor(hostOf(url), Number(url.port || 443));
  return proxy ? new Tunnels(proxy, trust, options) : new https.Agent({ ...options, ...trust });
}

type Destination = Parameters<HttpsProxyAgent<string>['connect']>[1];

/** The library would pass off a proxy's refusal as the server's reply, and apply the trust to the proxy. */
class Tunnels extends HttpsProxyAgent<string> {
  readonly #trust: Trust;

  constructor(proxy: URL, trust: Trust, options: http.AgentOptions) {
    super(proxy.origin, { ...options, headers: loginHeader(proxy) });
    this.protocol = 'https:';
    this.connectOpts.timeout = TUNNEL_TIMEOUT_MS;
    this.#trust = trust;
  }

  override async connect(request: http.ClientRequest, to: Destination): Promise<Socket> {
    const { origin } = this.proxy;
    let status: number | undefined;
    request.once('proxyConnect', ({ statusCode }) => {
      status = statusCode;
    });
    const socket = await super.connect(request, { ...to, ...this.#trust }).catch((cause) => {
      throw new Error(`cannot reach the proxy ${origin}: ${cause.message || cause.code}`, { cause });
    });
    if (status === 200) return socket;
    const fix = status === 407 ? 'check the user and password in HTTPS_PROXY' : 'check HTTPS_PROXY and NO_PROXY';
    throw new Error(`the proxy ${origin} refused a tunnel to ${to.host}:${to.port} (HTTP ${status}); ${fix}`);
  }
}

function loginHeader({ username, password }: URL): Record<string, string> {
  if (username === '' && password === '') return {};
  // Unlike decodeURIComponent, this takes a password with a bare percent sign in it.
  const login = `${username}:${password}`.replace(/%([\da-f]{2})/gi, (_, hex) =>
    String.fromCharCode(Number.parseInt(hex, 16)),
  );
  return { 'proxy-authorization': `Basic ${btoa(login)}` };
}
