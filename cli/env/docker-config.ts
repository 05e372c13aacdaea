import { mkdir } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { rootCertificates } from 'node:tls';
import { z } from 'zod';
import { digest } from '../../core/util/ids.ts';
import { decodeText } from '../../core/util/text.ts';
import { readIfPresent, writePrivately } from '../../platform/files.ts';
import type { RemoteCluster } from '../client/cluster.ts';

const DockerConfig = z.looseObject({ cliPluginsExtraDirs: z.array(z.string()).nullish() });
type DockerConfig = z.infer<typeof DockerConfig>;

interface Places {
  /** Holds a folder for each cluster and token. */
  clients: string;
  /** The user's own Docker folder, which is only read. */
  userConfig: string;
  /** `NODE_EXTRA_CA_CERTS`. */
  extraRoots: string | undefined;
}

/**
 * Writes what `docker` needs for one cluster, and gives the folder. `docker` sends the headers in its config to
 * whichever daemon it calls, so they hold only half of the token, and never enter the user's own config.
 */
export async function writeClientFolder(cluster: RemoteCluster, places: Places): Promise<string> {
  const { clients, userConfig, extraRoots } = places;
  const own = await readConfig(join(userConfig, 'config.json'));
  // Contexts name other daemons, and stay behind.
  const { currentContext: _, ...kept } = own;
  const config = {
    ...kept,
    cliPluginsExtraDirs: [...(own.cliPluginsExtraDirs ?? []), resolve(userConfig, 'cli-plugins')],
    HttpHeaders: { Authorization: `Bearer ${cluster.halves.bearer}` },
  };

  // Named after the token too, so that a read-only shell stays so when another shell sets up an admin's token.
  const host = new URL(cluster.server).host.replace(/[^\w.-]+/g, '_').slice(0, 100);
  const folder = join(clients, `${host}-${digest(cluster.server + cluster.token).slice(-10)}`);
  await mkdir(folder, { recursive: true, mode: 0o700 });
  await writePrivately(join(folder, 'ca.pem'), cluster.authority ?? (await systemRoots(extraRoots)));
  await writePrivately(join(folder, 'config.json'), `${JSON.stringify(config, null, 2)}\n`);
  return folder;
}

/** `docker` verifies only against a ca.pem, so that file must hold all that Node trusts. */
async function systemRoots(extraFile: string | undefined): Promise<string> {
  const extra = extraFile ? await readIfPresent(extraFile) : undefined;
  return [...rootCertificates, extra ? decodeText(extra) : ''].join('\n');
}

async function readConfig(file: string): Promise<DockerConfig> {
  const content = await readIfPresent(file);
  try {
    return DockerConfig.parse(JSON.parse((content && decodeText(content).trim()) || '{}'));
  } catch {
    // The parser's own message would quote the file, which holds passwords.
    throw new Error(`${file} is not a valid Docker config, so its logins cannot be carried over. Fix or remove it.`);
  }
}
