import { X509Certificate } from 'node:crypto';
import { request } from 'node:https';
import type { DetailedPeerCertificate, TLSSocket } from 'node:tls';
import { pinOf } from '../core/protocol/credentials.ts';
import { hostOf, isLoopback } from './hosts.ts';
import { poolFor, type Trust } from './proxy.ts';

const HANDSHAKE_TIMEOUT_MS = 10_000;

/** The server answered, but it is not the one that the token names. Trying again will not help. */
export class PinMismatch extends Error {}

/** Reads a control plane's URL, refusing one that would send credentials over the network in the clear. */
export function parseServerUrl(server: string): URL {
  const url = URL.canParse(server) ? new URL(server) : undefined;
  if (url?.protocol !== 'https:' && url?.protocol !== 'http:') {
    throw new Error(`"${server}" is not a server URL. Give one such as https://10.0.0.1:2378.`);
  }
  if (url.protocol === 'http:' && !isLoopback(hostOf(url))) {
    throw new Error(`${url.origin} would carry credentials in the clear. Use https://; http:// is for loopback only.`);
  }
  return url;
}

/** A cluster's own authority signs for no one else, so whatever it signed is the server, under any name. */
export function trustOptions(authority: string | undefined): Trust {
  return authority === undefined ? {} : { ca: authority, checkServerIdentity: () => undefined };
}

/** The certificate authority that a token pins, as PEM, taken from the server's handshake. Nothing is sent. */
export async function fetchPinnedAuthority(url: URL, pin: string): Promise<string> {
  const authority = (await presentedChain(url)).find((der) => pinOf(der) === pin);
  if (authority === undefined) {
    throw new PinMismatch(
      `The certificate of ${url.origin} does not match the token. Check that the token is from that cluster, ` +
        'and that no proxy in between ends the TLS connection.',
    );
  }
  return new X509Certificate(authority).toString();
}

function presentedChain(url: URL): Promise<Buffer[]> {
  return new Promise((resolve, reject) => {
    // There is nothing to verify against yet. The pin is the check, and the request is never sent.
    const call = request(url, { agent: poolFor(url, { rejectUnauthorized: false }), timeout: HANDSHAKE_TIMEOUT_MS });
    call.on('timeout', () => call.destroy(new Error(`${url.origin} did not answer in time`))).on('error', reject);
    call.once('socket', (socket: TLSSocket) =>
      socket.once('secureConnect', () => {
        resolve(chainFrom(socket.getPeerCertificate(true)));
        call.destroy();
      }),
    );
  });
}

function chainFrom(leaf: DetailedPeerCertificate): Buffer[] {
  const chain = new Set<DetailedPeerCertificate>();
  // A root is its own issuer.
  for (let link = leaf; link?.raw !== undefined && !chain.has(link); link = link.issuerCertificate) chain.add(link);
  return [...chain].map((link) => link.raw);
}
