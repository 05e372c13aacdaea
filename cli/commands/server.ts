import { Command, Option } from 'commander';
import { formatAddress } from '../../infra/local/addresses.ts';
import { type ServerFlags, withServerOptions } from '../options/options.ts';
import { aborted, stopSignal } from '../terminal/stop-signal.ts';

interface Flags extends ServerFlags {
  tlsCert?: string;
  tlsKey?: string;
}

export function serverCommand(): Command {
  const certHelp = "a certificate chain that the system's roots verify, in place of the cluster's own";
  return withServerOptions(new Command('server'), 'info')
    .description('run the control plane in one process')
    .addOption(new Option('--tls-cert <file>', certHelp).env('STARLING_TLS_CERT'))
    .addOption(new Option('--tls-key <file>', 'the key of --tls-cert').env('STARLING_TLS_KEY'))
    .action(serve);
}

async function serve({ advertise = [], tlsCert, tlsKey, logLevel, ...flags }: Flags): Promise<void> {
  const tls = tlsCert && tlsKey ? { certFile: tlsCert, keyFile: tlsKey } : undefined;
  if (!tls && (tlsCert ?? tlsKey) !== undefined) throw new Error('Give both --tls-cert and --tls-key, or neither.');
  const stopping = stopSignal();
  // Loaded here, so that the other commands start quickly.
  const [{ startServer }, { default: pino }] = await Promise.all([
    import('../../infra/local/server.ts'),
    import('pino'),
  ]);
  const log = pino({ level: logLevel }, process.stderr);

  const server = await startServer({ ...flags, advertise, tls, allowedRegistries: flags.allowRegistry, log });
  log.info({ url: `https://${formatAddress(server.listening)}`, socket: server.socket }, 'listening');
  await aborted(stopping);
  await server.stop();
  log.info({}, 'stopped');
}
