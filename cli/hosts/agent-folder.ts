import { createReadStream } from 'node:fs';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { messageOf } from '../../core/util/log.ts';
import { type Architecture, HOST_FOLDER, type HostFacts } from './inspect.ts';
import { checksumOf } from './node-download.ts';
import type { Remote } from './ssh.ts';

export const EXECUTABLE = 'starling-agent';
export const AGENT_FILES = [EXECUTABLE, 'install.sh', 'trial.sh', 'starling-agent.service', 'LICENSE', 'NOTICES.txt'];

export interface AgentFolder {
  path: string;
  /** The SHA-256 of each file, by name. */
  checksums: Map<string, string>;
}

const ELF_MACHINES: Record<number, Architecture> = { 62: 'x64', 183: 'arm64' };

/** The processor that an executable is for, from its first bytes. */
export function architectureIn(bytes: Buffer): Architecture | undefined {
  const isElf = bytes.length >= 20 && bytes.toString('latin1', 0, 4) === '\x7fELF';
  return isElf ? ELF_MACHINES[bytes.readUInt16LE(18)] : undefined;
}

export async function readAgentFolder(path: string, names = AGENT_FILES): Promise<AgentFolder> {
  const entries = names.map(async (name) => [name, await checksumOf(join(path, name))] as const);
  return { path, checksums: new Map(await Promise.all(entries).catch((error) => refuse(path, error))) };
}

export async function folderFor(architecture: Architecture, paths: string[]): Promise<string> {
  for (const path of paths) {
    const start = await buffer(createReadStream(join(path, EXECUTABLE), { end: 19 })).catch((e) => refuse(path, e));
    if (architectureIn(start) === architecture) return path;
  }
  const fix = `Make one with \`starling host build-agent --arch ${architecture}\`, and give --agent once for each processor.`;
  throw new Error(`No --agent folder is for ${architecture}. ${fix}`);
}

function refuse(path: string, error: unknown): never {
  throw new Error(`${path} is not an agent's folder (${messageOf(error)}). \`starling host build-agent\` makes one.`);
}

const RECEIVE = `umask 077
mkdir -p -m 755 "\${1%/*}"
draft=$1.part
trap 'rm -f "$draft"' EXIT
cat >"$draft"
[ "$(sha256sum <"$draft")" = "$2  -" ] || { echo "$1 did not arrive whole. Run this again." >&2; exit 1; }
chmod "$3" "$draft"
mv -f "$draft" "$1"`;

/** The file is on the host whole, or not at all. */
export async function sendFile(
  remote: Remote,
  from: string,
  to: string,
  checksum: string,
  mode: string,
): Promise<void> {
  await remote.run(RECEIVE, [to, checksum, mode], createReadStream(from));
}

/** Sends the files that differ, and says whether any did. It installs nothing. */
export async function sendFolder(remote: Remote, facts: HostFacts, { path, checksums }: AgentFolder): Promise<boolean> {
  const changed = [...checksums].filter(([name, checksum]) => facts.checksums.get(name) !== checksum);
  for (const [name, checksum] of changed) {
    const mode = name === EXECUTABLE || name.endsWith('.sh') ? '755' : '644';
    await sendFile(remote, join(path, name), `${HOST_FOLDER}/${name}`, checksum, mode);
  }
  return changed.length > 0;
}
