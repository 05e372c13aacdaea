import type { Call } from './route.ts';

/** What a backend passes with a call: the address itself, or Node's own request. */
interface Origin {
  address?: string;
  incoming?: { socket: { remoteAddress?: string } };
}

/** The peer of the connection, and never a header, which anyone could write. Undefined on a Unix socket. */
export function addressOf(c: Call): string | undefined {
  const origin = c.env as Origin | undefined;
  // A listener on both families shows an IPv4 peer in IPv6's form.
  return (origin?.address ?? origin?.incoming?.socket.remoteAddress)?.replace(/^::ffff:(?=[\d.]+$)/, '');
}
