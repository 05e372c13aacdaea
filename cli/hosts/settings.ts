import { parse } from 'node:path';
import { loadConfig } from '../../agent/config/load.ts';
import { NodeReport } from '../../core/protocol/agent.ts';
import { messageOf } from '../../core/util/log.ts';
import { sendFile } from './agent-folder.ts';
import { checksumOf } from './node-download.ts';
import type { Remote } from './ssh.ts';

/** The installer's settings. One that is not given stays as it is on the host, and an empty one is unset. */
export interface SettingFlags {
  advertiseAddr?: string;
  dockerHost?: string;
  agentDataDir?: string;
  httpsProxy?: string;
  proxyBypass?: string;
  /** These two are files on this machine. */
  config?: string;
  caCerts?: string;
}

export interface Settings {
  /** As the installer takes them. */
  options: string[];
  files: { from: string; to: string; checksum: string }[];
  /** Where to look for the engine, if not where the host's settings say. */
  dockerHost?: string;
}

export const SETTINGS_FOLDER = '/etc/starling-agent';

/** Refuses what is wrong before any host is touched. */
export async function readSettings(flags: SettingFlags): Promise<Settings> {
  if (flags.advertiseAddr && !NodeReport.shape.address.safeParse(flags.advertiseAddr).success) {
    throw new Error(
      '--advertise-addr must be an IP address with no port or brackets, such as 10.0.0.7 or 2001:db8::7.',
    );
  }
  const config = flags.config ? await loadConfig(flags.config) : undefined;
  const [configFile, authorityFile] = await Promise.all([upload('config', flags.config), upload('ca', flags.caCerts)]);
  const values = {
    'advertise-addr': flags.advertiseAddr,
    'docker-host': flags.dockerHost,
    'data-dir': flags.agentDataDir,
    'https-proxy': flags.httpsProxy,
    'no-proxy': flags.proxyBypass,
    config: configFile?.to ?? flags.config,
    'ca-certs': authorityFile?.to ?? flags.caCerts,
  };
  const options = Object.entries(values).flatMap(([name, value]) => {
    if (value === undefined) return [];
    if (/['\p{Cc}]/u.test(value)) throw new Error(`The setting ${name} cannot hold a single quote or a line break.`);
    return `--${name}=${value}`;
  });
  const isElsewhere =
    config?.endpoint.startsWith('unix://') && config.endpoint !== (await loadConfig(undefined)).endpoint;
  return {
    options,
    files: [configFile, authorityFile].filter((file) => file !== undefined),
    dockerHost: flags.dockerHost || (isElsewhere ? config?.endpoint : undefined),
  };
}

/** Named for its content, so that a new one restarts the agent, and the old one is there to go back to. */
async function upload(kind: string, from: string | undefined): Promise<Settings['files'][number] | undefined> {
  if (!from) return undefined;
  const checksum = await checksumOf(from).catch((error) => {
    throw new Error(`Cannot read ${from}: ${messageOf(error)}`);
  });
  const extension = /^\.\w+$/.exec(parse(from).ext)?.[0] ?? '';
  return { from, to: `${SETTINGS_FOLDER}/sent-${kind}-${checksum.slice(0, 12)}${extension}`, checksum };
}

export async function sendSettings(remote: Remote, { files }: Settings): Promise<void> {
  for (const { from, to, checksum } of files) await sendFile(remote, from, to, checksum, '600');
}
