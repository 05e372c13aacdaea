import { readFile } from 'node:fs/promises';
import http from 'node:http';
import https from 'node:https';
import { inspect } from 'node:util';
import type { DockerOptions } from 'dockerode';

export const DEFAULT_SOCKET = '/var/run/docker.sock';
export const DEFAULT_DOCKER_HOST = `unix://${DEFAULT_SOCKET}`;
export const ENDPOINT_FORMS = `a socket, such as ${DEFAULT_DOCKER_HOST}, or tcp://HOST:PORT`;

/** The paths of PEM files. */
export interface TlsFiles {
  cert?: string;
  key?: string;
  ca?: string;
}

interface Endpoint {
  socketPath?: string;
  host?: string;
  port?: number;
}

export function parseEndpoint(text: string): Endpoint | undefined {
  const socketPath = /^unix:\/\/(.+)$/.exec(text)?.[1];
  if (socketPath !== undefined) return { socketPath };
  const [, host, port] = /^tcp:\/\/([\w.-]+|\[[\da-f:]+\]):(\d{1,5})\/?$/i.exec(text) ?? [];
  return host && Number(port) <= 65_535 ? { host, port: Number(port) } : undefined;
}

/** The files are read for each new connection to the engine, so a renewed certificate needs no restart. */
export async function connectionOptions(
  endpoint: string,
  tls: TlsFiles,
): Promise<DockerOptions & { agent: http.Agent }> {
  const { socketPath, host, port } = parseEndpoint(endpoint) ?? {};
  const [cert, key, ca] = await Promise.all(
    [tls.cert, tls.key, tls.ca].map((file) => (host && file ? readFile(file) : undefined)),
  );
  const protocol = cert || ca ? 'https' : 'http';
  // An engine that is shutting down still answers on open connections, and leaks the mounts of what it then starts.
  const agent = new (protocol === 'https' ? https : http).Agent({ keepAlive: false });
  // dockerode formats each call's options for a debug line, printed or not. That would walk every open connection.
  Object.assign(agent, { [inspect.custom]: () => 'Agent' });
  // dockerode fills in whatever is left out from DOCKER_HOST, which may well point at the cluster.
  return { socketPath, host, port, cert, key, ca, protocol, agent, timeout: 0 };
}
