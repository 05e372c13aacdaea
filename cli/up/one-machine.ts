import { join, resolve } from 'node:path';
import { loadConfig } from '../../agent/config/load.ts';
import { DEFAULT_DOCKER_HOST } from '../../agent/engine/endpoint.ts';
import { SocketFolder } from '../../agent/manager-socket/socket-folder.ts';
import { dismissResolver } from '../../agent/network/dns/resolver.ts';
import { dismissIpv6Proxy } from '../../agent/network/ipv6/proxy.ts';
import { startAgent } from '../../agent/run.ts';
import { messageOf } from '../../core/util/log.ts';
import { quote } from '../../core/util/shell.ts';
import { formatAddress, isEveryAddress } from '../../infra/local/addresses.ts';
import { chooseEngine } from '../../infra/local/choose-engine.ts';
import { Cleanup } from '../../infra/local/cleanup.ts';
import { startServer } from '../../infra/local/server.ts';
import { localCluster } from '../client/cluster.ts';
import { joinTokenFor } from '../client/join-tokens.ts';
import { restoredVariables } from '../env/docker-env.ts';
import { type CsiFlags, csiOptionsOf } from '../options/csi.ts';
import { HOME_DIR, type ServerFlags } from '../options/options.ts';
import { terminalLog } from '../terminal/log.ts';
import { aborted } from '../terminal/stop-signal.ts';
import { runExample } from './example-service.ts';

export interface UpFlags extends ServerFlags, CsiFlags {
  example?: boolean;
  config?: string;
  dockerHost?: string;
  installDocker?: boolean;
  advertiseAddr?: string;
}

const say = (line: string): void => console.error(line);

/** `starling up`: runs until the signal aborts. */
export async function runOnOneMachine(flags: UpFlags, signal: AbortSignal): Promise<void> {
  // The SDK is bundled, so its warning about the Node versions of its future releases concerns no one here.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';
  const cleanup = new Cleanup();
  let farewell = 'Stopped.';
  try {
    farewell = await start(flags, signal, cleanup);
    await aborted(signal);
  } catch (error) {
    // A step that Ctrl-C cut short has not failed.
    if (!signal.aborted) throw error;
  } finally {
    if (signal.aborted) say('\nStopping.');
    await cleanup.run();
  }
  say(farewell);
}

/** Gives what to say once everything has stopped again. */
async function start(flags: UpFlags, signal: AbortSignal, cleanup: Cleanup): Promise<string> {
  const { advertise = [], advertiseAddr } = flags;
  const config = await loadConfig(flags.config);
  const dockerHost = flags.dockerHost ?? (config.endpoint === DEFAULT_DOCKER_HOST ? undefined : config.endpoint);
  const dataDir = resolve(flags.dataDir);
  const log = terminalLog(flags.logLevel, say);

  // The server is first, as it holds the lock on the folder.
  const server = await startServer({ ...flags, dataDir, advertise, allowedRegistries: flags.allowRegistry, log });
  cleanup.add(server.stop);
  const cluster = localCluster(dataDir);

  const env = { ...process.env, ...restoredVariables(process.env) };
  const engine = await chooseEngine({ dataDir, dockerHost, env, mayInstall: flags.installDocker ?? false, say });
  const agentDir = join(dataDir, 'agent');
  // An engine that stops takes every container with it.
  if (engine.stop) cleanup.add(() => new SocketFolder(agentDir).dismissHolder());
  cleanup.add(() => engine.stop?.());
  cleanup.add(() => dismissResolver(agentDir));
  cleanup.add(() => dismissIpv6Proxy(agentDir));

  const { host, port } = server.listening;
  const url = `https://${formatAddress({ host: isEveryAddress(host) ? '127.0.0.1' : host, port })}`;
  const agent = await startAgent({
    server: url,
    joinToken: await joinTokenFor(cluster, 'manager'),
    dataDir: agentDir,
    config,
    dockerHost: `unix://${engine.socket}`,
    advertiseAddr,
    ...csiOptionsOf(flags),
    log,
    signal,
  });
  cleanup.add(() => agent.close());
  // Other nodes may depend on the server, so it outlives this one, and a failed example too.
  agent.stopped.catch((error) => log.error({}, `this machine's agent has stopped: ${messageOf(error)}`));
  const exampleUrl = flags.example
    ? await runExample({ cluster, dataDir, engineSocket: engine.socket, signal, say }).catch((error) => {
        log.error({}, `the example is not running: ${messageOf(error)}`);
        return undefined;
      })
    : undefined;

  if (!signal.aborted) console.log(welcome(dataDir, server.socket, url, exampleUrl));
  return engine.stop
    ? 'Stopped, with its engine. The next start brings the services back.'
    : "Stopped. The services' containers keep running, and the next start takes them over.";
}

function welcome(dataDir: string, socket: string, url: string, exampleUrl: string | undefined): string {
  return [
    `\nStarling is up, with its state in ${dataDir}.`,
    ...(exampleUrl ? [`The example answers at ${exampleUrl}`] : []),
    '\nIn another shell, point docker at the cluster:\n',
    `  export DOCKER_HOST=${quote(`unix://${socket}`)}`,
    '  docker service ls',
    `\nThe dashboard is at ${url}/ui/ and this signs you in:\n`,
    `  ${signInCommand(dataDir)}`,
    '\nCtrl-C stops it.',
  ].join('\n');
}

/** `npm start` runs a clone's command, which is not on the path. */
function signInCommand(dataDir: string): string {
  const program = process.env.npm_lifecycle_event === 'start' ? ['npx', 'starling'] : ['starling'];
  return [...program, 'ui', ...(dataDir === HOME_DIR ? [] : ['--data-dir', dataDir])].map(quote).join(' ');
}
