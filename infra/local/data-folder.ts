import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { chmod, mkdir, readdir, stat } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { decodeText } from '../../core/util/text.ts';
import { CLUSTER_KEY_BYTES, type Keyring } from '../../functions/cluster/keyring.ts';
import { readIfPresent, writePrivately } from '../../platform/files.ts';
import { lockFolder } from '../../platform/folder-lock.ts';
import { type KeyPair, makeAuthority } from './certificates.ts';
import { FileKeyring } from './file-keyring.ts';
import { checkSocketPath, socketOf } from './socket-path.ts';

export interface DataFolder {
  socket: string;
  tables: string;
  /** Kept apart from the tables, so that a copy of those reveals no secret. */
  keyring: Keyring;
  authority: KeyPair;
  release(): Promise<void>;
}

/** Claims the folder for this process, and on the first start makes the cluster's keys. */
export async function openDataFolder(path: string, now: number): Promise<DataFolder> {
  const dir = resolve(path);
  const socket = socketOf(dir);
  checkSocketPath(socket);
  const release = await lockFolder(dir);
  try {
    await keepPrivate(dir);
    const tables = join(dir, 'tables');
    // The tables come last, so a first start that was cut short simply begins again.
    if (!existsSync(tables)) await makeMissingKeys(dir, now);
    await mkdir(tables, { recursive: true, mode: 0o700 });
    const clusterKey = await readKeyFile(dir, 'cluster.key');
    if (clusterKey.length !== CLUSTER_KEY_BYTES) {
      throw new Error(`${join(dir, 'cluster.key')} is damaged: it is not ${CLUSTER_KEY_BYTES} bytes. ${RESTORE}`);
    }
    const authority = {
      cert: decodeText(await readKeyFile(dir, 'ca.pem')),
      key: decodeText(await readKeyFile(dir, 'ca.key')),
    };
    return { socket, tables, keyring: new FileKeyring(dir), authority, release };
  } catch (error) {
    await release();
    throw error;
  }
}

const RESTORE = 'Restore it from a backup, or start a new cluster in another --data-dir.';

/** A folder that holds other things too, such as a home folder, keeps its mode: what we put there is private anyway. */
async function keepPrivate(dir: string): Promise<void> {
  const { mode } = await stat(dir);
  const isSticky = (mode & 0o1000) !== 0;
  const isEmpty = (await readdir(dir)).every((name) => name.startsWith('lock-'));
  if (isEmpty && !isSticky) return chmod(dir, 0o700);
  if ((mode & 0o002) !== 0) {
    throw new Error(`Any user can write to ${dir}, and so could plant keys there. Choose a --data-dir of your own.`);
  }
}

async function makeMissingKeys(dir: string, now: number): Promise<void> {
  if (!existsSync(join(dir, 'cluster.key'))) {
    await writePrivately(join(dir, 'cluster.key'), randomBytes(CLUSTER_KEY_BYTES));
  }
  if (!existsSync(join(dir, 'ca.pem'))) {
    const { cert, key } = await makeAuthority(now);
    await writePrivately(join(dir, 'ca.key'), key);
    await writePrivately(join(dir, 'ca.pem'), cert);
  }
}

/** A new key would lock every node out and make the stored secrets unreadable, so a lost one is never replaced. */
async function readKeyFile(dir: string, name: string): Promise<Buffer> {
  const content = await readIfPresent(join(dir, name));
  if (content === undefined) throw new Error(`${join(dir, name)} is missing. ${RESTORE}`);
  return content;
}
