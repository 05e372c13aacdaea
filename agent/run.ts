import { resolve } from 'node:path';
import ipaddr from 'ipaddr.js';
import { yesOrNo } from '../core/driver/values.ts';
import { NodeReport } from '../core/protocol/agent.ts';
import { parseToken, type Token } from '../core/protocol/credentials.ts';
import { systemClock } from '../core/util/clock.ts';
import { secureRandom } from '../core/util/ids.ts';
import type { Logger } from '../core/util/log.ts';
import { Agent, NodeRemoved } from './agent.ts';
import { DEFAULT_CONFIG, type NodeConfig } from './config/schema.ts';
import { defaultAddress } from './control-plane/address.ts';
import { nodeSecretIn } from './control-plane/identity.ts';
import { ServerLink } from './control-plane/server-link.ts';
import type { PluginAddress } from './csi/client/grpc-plugin.ts';
import { EngineVolumeUsers } from './csi/engine-volumes.ts';
import { findPlugins } from './csi/find-plugins.ts';
import { DEFAULT_CSI_DIR, givenPlugins, readPluginFlags } from './csi/plugin-sockets.ts';
import { DockerExecutor } from './docker/executor.ts';
import { ENDPOINT_FORMS, parseEndpoint } from './engine/endpoint.ts';
import { Engine } from './engine/engine.ts';
import { SocketFolder } from './manager-socket/socket-folder.ts';
import { EngineMeter } from './metrics/engine-meter.ts';
import { HostNetwork } from './network/host/host-network.ts';
import { type DataFolder, openDataFolder } from './runtime/data-folder.ts';
import { sharedAbort } from './runtime/waiting.ts';
import { SqsReceivers } from './session/sqs-receivers.ts';

/** How long a close waits for the engine to finish creating or starting a container. */
const CLOSE_PATIENCE_MS = 5_000;

export interface AgentOptions {
  /** Needed to join. Afterwards the data folder remembers it. */
  server?: string;
  joinToken?: string;
  dataDir: string;
  config?: NodeConfig;
  /** Outranks the configuration's `endpoint`. */
  dockerHost?: string;
  advertiseAddr?: string;
  /** True or false, as it was typed. It outranks the configuration. */
  experimental?: string;
  /** A folder on a tmpfs, for tasks' secrets and configs. */
  secretsDir?: string;
  /** Each as `NAME=unix://SOCKET`. They outrank the configuration's plugins of the same names. */
  csiPlugins?: string[];
  /** Where those plugins mount volumes. */
  csiDir?: string;
  /** What the installer calls this installation. */
  installId?: string;
  log: Logger;
  /** Closes the agent, even one that is still waiting to join. */
  signal?: AbortSignal;
}

export interface RunningAgent {
  nodeId: string;
  /** Resolves after `close`, and rejects when the node has been removed from the cluster. */
  stopped: Promise<void>;
  /** Leaves containers running. */
  close(): Promise<void>;
}

/** Refuses bad options before anything is touched, and gives the configuration with the flags laid over it. */
export function readOptions(options: AgentOptions): { config: NodeConfig; token?: Token; plugins: PluginAddress[] } {
  const { advertiseAddr, config = DEFAULT_CONFIG, dockerHost = config.endpoint, joinToken } = options;
  const token = joinToken === undefined ? undefined : readJoinToken(joinToken);
  if (!parseEndpoint(dockerHost)) throw new Error(`--docker-host must name ${ENDPOINT_FORMS}, not "${dockerHost}".`);
  if (advertiseAddr !== undefined && !NodeReport.shape.address.safeParse(advertiseAddr).success) {
    throw new Error(`--advertise-addr must be an IP address with no port, such as 10.0.0.7, not "${advertiseAddr}".`);
  }
  const experimental = yesOrNo.default(config.experimental).safeParse(options.experimental).data;
  if (experimental === undefined)
    throw new Error(`--experimental must be true or false, not "${options.experimental}".`);
  const sockets = { ...config.csi_plugins, ...readPluginFlags(options.csiPlugins ?? []) };
  const plugins = givenPlugins(sockets, options.csiDir ?? DEFAULT_CSI_DIR);
  return { config: { ...config, endpoint: dockerHost, experimental }, token, plugins };
}

/** The agent on a real disk, network and engine. It resolves once the node has joined, or at once if it had. */
export async function startAgent(options: AgentOptions): Promise<RunningAgent> {
  const { dataDir, joinToken, server } = options;
  const { config, token, plugins } = readOptions(options);
  const folder = await openDataFolder(dataDir);
  const link = await ServerLink.open(folder, server, token).catch(async (error) => {
    await folder.close();
    throw error;
  });
  const { agent, close } = assemble(options, folder, link, config, plugins);
  options.signal?.addEventListener('abort', () => void close(), { once: true });

  try {
    options.signal?.throwIfAborted();
    const nodeId = await agent.start(joinToken?.trim());
    const stopped = agent.stopped.finally(close).catch((error) => {
      if (!(error instanceof NodeRemoved)) throw error;
      throw new NodeRemoved(
        `${error.message} To join afresh, run \`starling-agent leave\`, which deletes ${dataDir}, and then the join command.`,
      );
    });
    return { nodeId, stopped, close };
  } catch (error) {
    await close();
    throw error;
  }
}

function assemble(
  { advertiseAddr, dataDir, secretsDir, installId, log }: AgentOptions,
  folder: DataFolder,
  link: ServerLink,
  config: NodeConfig,
  plugins: PluginAddress[],
): { agent: Agent; close(): Promise<void> } {
  const basics = { clock: systemClock, random: secureRandom, log };
  // The engine outlasts the modules, so that a container is not left half made.
  const engineEnd = sharedAbort();
  const endEngine = (): void => engineEnd.abort(new Error('the agent was closed'));
  const engine = new Engine({ ...basics, signal: engineEnd.signal }, config.endpoint, config.tls);
  const receivers = new SqsReceivers(link);
  // An IPv6 address has many spellings, and peers compare this one with the kernel's.
  const given = advertiseAddr && ipaddr.process(advertiseAddr).toString();
  const address = async (): Promise<string> => given ?? defaultAddress(link.url);
  const engineSocket = parseEndpoint(config.endpoint)?.socketPath;
  const dataPlane = new HostNetwork({
    ...basics,
    dataDir,
    engineSocket: engineSocket && resolve(engineSocket),
    engine,
    store: folder,
    address,
  });
  const signedLink = { open: link.open.bind(link), secret: () => nodeSecretIn(folder) };
  const agent = new Agent({
    ...basics,
    store: folder,
    address,
    installId,
    transport: (path, call) => link.request(path, call),
    openExecutor: (node) => new DockerExecutor(node, { config, engine, secretsDir }),
    openReceiver: (access) => receivers.open(access),
    dataPlane,
    portForward: { engine, config },
    meter: new EngineMeter(engine, config.endpoint),
    csi: { watchPlugins: findPlugins(basics, engine, plugins), users: new EngineVolumeUsers(engine) },
    managerSocket: {
      engine,
      endpoint: config.endpoint,
      folder: new SocketFolder(dataDir),
      link: signedLink,
    },
    tunnelLink: signedLink,
    containerCalls: { config, engine },
  });

  const closeAll = async (): Promise<void> => {
    const cancel = systemClock.after(CLOSE_PATIENCE_MS, endEngine);
    await agent.close();
    cancel();
    endEngine();
    await dataPlane.close();
    receivers.close();
    link.close();
    await folder.close();
  };
  let closure: Promise<void> | undefined;
  return { agent, close: () => (closure ??= closeAll()) };
}

function readJoinToken(text: string): Token {
  const token = parseToken(text);
  if (token?.kind === 'join') return token;
  const problem = token === undefined ? 'The join token is malformed' : "That is an operator's token, not a join token";
  throw new Error(`${problem}. A join token starts with SWMTKN-1-; \`starling join-command\` prints it.`);
}
