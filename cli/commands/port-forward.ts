import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { Command, InvalidArgumentError } from 'commander';
import { messageOf } from '../../core/util/log.ts';
import { clusterOf, withClusterOptions } from '../options/options.ts';
import { Forwarder } from '../port-forward/forwarder.ts';
import { aborted, stopSignal } from '../terminal/stop-signal.ts';

const LOOPBACK = '127.0.0.1';
/** To tell the node that the tunnel is over. */
const FAREWELL_MS = 2000;

interface Ports {
  local: number;
  remote: number;
}

function parsePorts(text: string): Ports {
  const match = /^(?:(\d*):)?(\d+)$/.exec(text);
  const ports = { local: Number(match?.[1] ?? match?.[2]), remote: Number(match?.[2]) };
  if (ports.local <= 65_535 && ports.remote >= 1 && ports.remote <= 65_535) return ports;
  throw new InvalidArgumentError('Give LOCAL:REMOTE, such as 8080:80, with ports up to 65535.');
}

export function portForwardCommand(): Command {
  return withClusterOptions(new Command('port-forward'))
    .description(`reach a task's TCP port at ${LOOPBACK}, until Ctrl-C`)
    .argument('<target>', 'SERVICE, SERVICE.SLOT or a task')
    .argument('<ports>', 'LOCAL:REMOTE, or one port for both; a LOCAL of 0 takes any free port', parsePorts)
    .action(async (target: string, { local, remote }: Ports, _flags: object, command: Command) => {
      const cluster = await clusterOf(command);
      const server = createServer({ allowHalfOpen: true, pauseOnConnect: true, noDelay: true });
      await once(server.listen(local, LOOPBACK), 'listening').catch((error) => {
        throw new Error(`Cannot listen on port ${local}: ${messageOf(error)}. Choose another, or 0 for any.`);
      });
      const { port } = server.address() as AddressInfo;
      const announce = (task: string): void =>
        console.log(`Forwarding ${LOOPBACK}:${port} to port ${remote} of ${task}`);
      const forwarder = new Forwarder(cluster, { Target: target, Port: remote }, announce);
      server.on('connection', (socket: Socket) => {
        forwarder.forward(socket.on('error', () => {})).catch((error) => {
          console.error(`starling: a connection failed: ${messageOf(error)}`);
          if (!socket.destroyed) socket.resetAndDestroy();
        });
      });
      try {
        await forwarder.open();
        await aborted(stopSignal());
      } finally {
        server.close();
        forwarder.close();
        setTimeout(() => process.exit(), FAREWELL_MS).unref();
      }
    });
}
