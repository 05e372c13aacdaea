import { messageOf } from '../core/util/log.ts';
import { FolderInUse } from '../platform/folder-lock.ts';
import { NodeRemoved } from './agent.ts';
import { markRemoved } from './control-plane/identity.ts';
import { NotAMember } from './control-plane/not-a-member.ts';
import { loadVolumes } from './csi/volume-records.ts';
import { withEngine } from './engine/engine.ts';
import { SocketFolder } from './manager-socket/socket-folder.ts';
import { dismissResolver } from './network/dns/resolver.ts';
import { removeNetworking } from './network/host/removal.ts';
import { dismissIpv6Proxy } from './network/ipv6/proxy.ts';
import { type AgentOptions, readOptions, startAgent } from './run.ts';
import { eraseDataFolder, isDataFolder, openDataFolder, viewDataFolder } from './runtime/data-folder.ts';

export interface Departure {
  /** Absent if the node never joined. */
  nodeId: string | undefined;
  /** Whether the data folder stays, because it holds something that is not the agent's. */
  isFolderKept: boolean;
}

/** Removes what the agent made on this host, with no word to the control plane. After a failure it can be repeated. */
export async function leave(options: AgentOptions): Promise<Departure> {
  const { dataDir, log } = options;
  const { config } = readOptions(options);
  const dockerHost = config.endpoint;
  if (!(await isDataFolder(dataDir))) {
    throw new NotAMember(`${dataDir} holds no agent's data, so there is nothing to leave. Check --data-dir.`);
  }
  const nodeId = await withEngine(log, dockerHost, config.tls, async (engine) => {
    await engine.api().catch((error) => {
      throw new Error(
        `Docker at ${dockerHost} is not available (${messageOf(error)}). Start it, or give --docker-host.`,
      );
    });
    const id = await giveUpIdentity(dataDir);
    if (id === undefined) return undefined;
    await cleanUpAsRemoved({ ...options, config: { ...config, gc: { ...config.gc, container: true } } });
    // Only root can have made networks. They are looked for even if their record is lost.
    const busy = process.getuid?.() === 0 ? await removeNetworking(engine) : [];
    await refuseIfUnfinished(dataDir, busy);
    return id;
  });
  await new SocketFolder(dataDir).remove();
  await dismissResolver(dataDir);
  await dismissIpv6Proxy(dataDir);
  return { nodeId, isFolderKept: !(await eraseDataFolder(dataDir)) };
}

async function giveUpIdentity(dataDir: string): Promise<string | undefined> {
  const folder = await openDataFolder(dataDir).catch((error) => {
    if (!(error instanceof FolderInUse)) throw error;
    throw new Error('The agent is still running. Stop it first: systemctl disable --now starling-agent');
  });
  return markRemoved(folder).finally(folder.close);
}

/** An agent that knows itself removed takes its tasks, volumes and networks down in the right order, and stops. */
async function cleanUpAsRemoved(options: AgentOptions): Promise<void> {
  try {
    await (await startAgent({ ...options, server: undefined, joinToken: undefined })).stopped;
  } catch (error) {
    if (error instanceof NodeRemoved) return;
    if (!options.signal?.aborted) throw error;
  }
  throw new Error('Interrupted. Run `starling-agent leave` again to finish.');
}

/** The records stay for as long as they are the way to finish. */
async function refuseIfUnfinished(dataDir: string, busyNetworks: string[]): Promise<void> {
  const mounted = (await loadVolumes(viewDataFolder(dataDir))) ?? [];
  const obstacles = [
    ...mounted.map(({ id, driver }) => `Volume ${id} is still mounted. Check that its CSI plugin "${driver}" runs.`),
    ...busyNetworks.map((id) => `Network ${id.slice(0, 12)} has containers that are not tasks. Remove them.`),
  ];
  if (obstacles.length > 0) throw new Error([...obstacles, 'Then run `starling-agent leave` again.'].join('\n'));
}
