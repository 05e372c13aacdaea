import { spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import http from 'node:http';
import net from 'node:net';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { Duplex } from 'node:stream';
import tls from 'node:tls';
import type { Variables } from '../../core/util/shell.ts';
import { codeOf } from '../../platform/files.ts';
import { hostOf } from '../../platform/hosts.ts';
import { ownSettings } from '../env/docker-env.ts';

const FORMS = 'unix:///var/run/docker.sock, tcp://HOST:PORT or ssh://USER@HOST';

/** Connections to the engine at an address such as DOCKER_HOST holds. */
export function poolFor(address: string, env: Variables): http.Agent {
  const dial = diallerFor(address, env);
  // Each connection over ssh is a login, so calls take turns on one.
  const pool = new http.Agent({ keepAlive: true, maxSockets: 1 });
  return Object.assign(pool, { createConnection: dial });
}

function diallerFor(address: string, env: Variables): () => Duplex {
  const path = /^unix:\/\/(.+)$/.exec(address)?.[1];
  if (path) return () => net.connect(path);
  const url = URL.canParse(address) ? new URL(address) : undefined;
  if (url?.hostname && url.protocol === 'tcp:') return overTcp(url, env);
  if (url?.hostname && url.protocol === 'ssh:' && !url.password) return () => overSsh(url, env);
  throw new Error(`That is not the address of a Docker engine. Give one such as ${FORMS}.`);
}

/** The TLS settings are the user's own, even in a shell that `starling env` has aimed at a cluster. */
function overTcp(url: URL, env: Variables): () => Duplex {
  const { DOCKER_TLS, DOCKER_TLS_VERIFY, DOCKER_CERT_PATH, DOCKER_CONFIG } = ownSettings(env);
  const host = hostOf(url);
  if (!DOCKER_TLS && !DOCKER_TLS_VERIFY) return () => net.connect(Number(url.port || 2375), host);
  const folder = DOCKER_CERT_PATH ?? DOCKER_CONFIG ?? join(homedir(), '.docker');
  const [ca, cert, key] = ['ca.pem', 'cert.pem', 'key.pem'].map((name) => readIfThere(join(folder, name)));
  const rejectUnauthorized = Boolean(DOCKER_TLS_VERIFY);
  return () => tls.connect({ host, port: Number(url.port || 2376), ca, cert, key, rejectUnauthorized });
}

function readIfThere(path: string): Buffer | undefined {
  try {
    return readFileSync(path);
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return undefined;
    throw error;
  }
}

/** As `docker` does it. A path in the address names the engine's socket on that host. */
function sshArguments(url: URL): string[] {
  const socket = decodeURIComponent(url.pathname).replace(/^\/$/, '');
  return [
    ...(url.username ? ['-l', decodeURIComponent(url.username)] : []),
    ...(url.port ? ['-p', url.port] : []),
    ...['-T', '-o', 'ConnectTimeout=30', '--', hostOf(url), 'docker'],
    ...(socket ? ['--host', `'unix://${socket.replaceAll("'", "'\\''")}'`] : []),
    ...['system', 'dial-stdio'],
  ];
}

function overSsh(url: URL, env: Variables): Duplex {
  const child = spawn('ssh', sshArguments(url), { env });
  let complaint = '';
  const stream = new Duplex({
    read: () => void child.stdout.resume(),
    // If ssh has gone, its exit says why.
    write: (chunk, _, done) => void child.stdin.write(chunk, () => done()),
    final: (done) => void child.stdin.end(() => done()),
    destroy(error, done) {
      child.kill();
      // A shared connection of ssh's may hold these open.
      for (const pipe of [child.stdin, child.stdout, child.stderr]) pipe.destroy();
      done(error);
    },
  });
  child.stdin.on('error', () => {});
  child.stdout.on('data', (chunk) => stream.push(chunk) || child.stdout.pause());
  child.stderr.on('data', (chunk) => {
    complaint = (complaint + chunk).slice(-1000);
  });
  child.on('error', (error) => stream.destroy(error));
  child.on('close', (status) => {
    if (status === 0) stream.push(null);
    else stream.destroy(new Error(complaint.trim() || 'ssh was stopped'));
  });
  // Node's HTTP client tunes its connections as if all were sockets.
  const ignore = (): Duplex => stream;
  return Object.assign(stream, {
    setKeepAlive: ignore,
    setNoDelay: ignore,
    setTimeout: ignore,
    ref: ignore,
    unref: ignore,
  });
}
