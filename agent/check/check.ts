import { systemClock } from '../../core/util/clock.ts';
import { messageOf } from '../../core/util/log.ts';
import { defaultAddress } from '../control-plane/address.ts';
import { membershipIn } from '../control-plane/identity.ts';
import { ServerLink } from '../control-plane/server-link.ts';
import { withEngine } from '../engine/engine.ts';
import { loadNetworks } from '../network/records.ts';
import { type AgentOptions, readOptions } from '../run.ts';
import { viewDataFolder } from '../runtime/data-folder.ts';
import type { Finding } from './finding.ts';
import { checkDocker, checkNetworkTools } from './host.ts';
import { checkServer } from './server.ts';

/** Tries what an agent with these options would need. It writes nothing, so it can run beside that agent. */
export async function check(options: AgentOptions): Promise<Finding[]> {
  const { config, token } = readOptions(options);
  const { endpoint, tls } = config;
  const folder = viewDataFolder(options.dataDir);
  // A folder that cannot be read is reported below.
  const saved = await loadNetworks(folder, options.log).catch(() => undefined);
  const ingressId = saved?.networks.find(({ view }) => view?.ingress)?.id;
  const docker = await withEngine(options.log, endpoint, tls, (engine) => checkDocker(engine, endpoint, ingressId));

  const joinToken = options.joinToken?.trim();
  let link: ServerLink | undefined;
  let server: Finding[];
  try {
    link = await ServerLink.open(folder, options.server, token);
    const credential = (await membershipIn(folder)) ?? (joinToken === undefined ? undefined : { joinToken });
    server = await checkServer(link, credential, systemClock);
  } catch (error) {
    const detail = messageOf(error);
    const fix = detail.includes('EACCES') ? "Run this as the agent's user." : 'Check --server and --data-dir.';
    server = [{ subject: 'Server', verdict: 'failure', detail, fix }];
  } finally {
    link?.close();
  }

  const address = options.advertiseAddr ?? (await defaultAddress(link?.url));
  return [...docker, ...server, ...(await checkNetworkTools(address))];
}
