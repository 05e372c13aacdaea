// Tasks have only IPv4 addresses, and the kernel does not translate between the families. So a companion process accepts
// what arrives for a published port over IPv6, and calls the same port over IPv4. Later agents meet earlier proxies.

export const PROXY_COMMAND = 'proxy-ipv6';
export const PROXY_SOCKET = 'proxy.sock';

/**
 * Where the proxy listens, on ports that the kernel picks, so that a program can always bind a published port itself.
 * It is a private address on `lo`: a UDP reply must come from the address that was called, and ::1 is closed to others.
 */
export const PROXY_ADDRESS = 'fd73:7461:726c::1';

/** The agent sends one as JSON, and ends its half of the connection. The proxy closes every port that is not named. */
export interface ProxyOrder {
  /** The host's IPv4 address to call. */
  via: string;
  /** Each as `80/tcp`. */
  ports: string[];
}

/** The reply: where the proxy listens for each port. One that it could not open is left out. */
export type ProxyPorts = Record<string, number>;
