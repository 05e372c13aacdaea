import { once } from 'node:events';
import { lstat, mkdir } from 'node:fs/promises';
import { connect } from 'node:net';
import { dirname, join, resolve } from 'node:path';
import { Command } from 'commander';
import { z } from 'zod';
import { closerOf, listenOnSocket } from '../../infra/local/listen.ts';
import { call } from '../client/cluster.ts';
import { createProxy } from '../connect/proxy.ts';
import { clusterOf, HOME_DIR, withClusterOptions } from '../options/options.ts';
import { aborted, stopSignal } from '../terminal/stop-signal.ts';

/** On macOS. Linux allows four more. */
const LONGEST_PATH_BYTES = 103;

const EXAMPLES = `
Examples:
  starling connect &
  docker -H unix://$HOME/.starling/connect.sock exec -it web.1 sh`;

export function connectCommand(): Command {
  return withClusterOptions(new Command('connect'))
    .description("serve a cluster's API on a local socket, on which docker exec and cp work on AWS too")
    .option('--socket <path>', 'where to listen (default: ~/.starling/connect.sock)')
    .addHelpText('after', EXAMPLES)
    .action(async ({ socket = join(HOME_DIR, 'connect.sock') }: { socket?: string }, command: Command) => {
      const path = resolve(socket);
      await checkIsFree(path);
      const cluster = await clusterOf(command);
      await call(cluster, { path: '/swarm' }, z.object({ ID: z.string() }));
      const stop = stopSignal();
      const server = createProxy(cluster);
      const close = closerOf(server);
      await mkdir(dirname(path), { recursive: true, mode: 0o700 });
      await listenOnSocket(server, path);
      console.log(`Listening on unix://${path}\nGive that to docker as -H or DOCKER_HOST. Ctrl-C stops this.`);
      await aborted(stop);
      await close();
    });
}

/** Only a socket that no one listens on may be replaced. */
async function checkIsFree(path: string): Promise<void> {
  const fix = 'Choose another with --socket.';
  if (Buffer.byteLength(path) > LONGEST_PATH_BYTES) {
    throw new Error(`A socket's path may have ${LONGEST_PATH_BYTES} bytes, and ${path} is longer. ${fix}`);
  }
  const found = await lstat(path).catch(() => undefined);
  if (!found) return;
  if (!found.isSocket()) throw new Error(`${path} exists, and is not a socket. ${fix}`);
  const probe = connect(path);
  const isDead = await once(probe, 'connect').then(
    () => false,
    (error) => error.code === 'ECONNREFUSED',
  );
  probe.destroy();
  if (!isDead) throw new Error(`${path} is in use. ${fix}`);
}
