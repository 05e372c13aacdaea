import type { LookupAddress } from 'node:dns';
import { lookup } from 'node:dns/promises';
import { once } from 'node:events';
import { isIP } from 'node:net';
import { addAbortSignal, type Duplex } from 'node:stream';
import { connect } from 'node:tls';

export interface Destination {
  /** What the certificate must name. */
  host: string;
  port: number;
  /** The only addresses that may be tried. There is at least one. */
  addresses: string[];
}

/** The way out to hosts that a caller names. Its two steps are apart so that the addresses can be judged between. */
export interface Dialler {
  resolve(host: string): Promise<string[]>;
  /** Gives a verified TLS connection, which the signal destroys. */
  dial(destination: Destination, signal: AbortSignal): Promise<Duplex>;
}

export const systemDialler: Dialler = {
  resolve: async (host) => (await lookup(host, { all: true })).map(({ address }) => address),

  async dial({ host, port, addresses }, signal) {
    const answers = addresses.map((address): LookupAddress => ({ address, family: isIP(address) }));
    const socket = connect({
      host,
      port,
      servername: isIP(host) ? undefined : host,
      // Asking DNS again could give another answer.
      lookup: (_, { all }, answer) =>
        all ? answer(null, answers) : answer(null, addresses[0] ?? '', answers[0]?.family),
    });
    addAbortSignal(signal, socket);
    await once(socket, 'secureConnect');
    return socket;
  },
};
