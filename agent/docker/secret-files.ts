import { chmod, chown, lstat, mkdir, readdir, rm, statfs, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileReferences } from '../../core/engine/task-files.ts';
import { messageOf } from '../../core/util/log.ts';
import type { Contribution, Dependency } from '../contracts/dependency.ts';
import { type Task, TaskFailure } from '../contracts/task.ts';
import type { SecretSource } from '../control-plane/client.ts';
import { unlessAborted } from '../runtime/waiting.ts';
import { type DescribeNode, fetchFiles, type TaskFile } from './templates.ts';

/** What `statfs` calls tmpfs and ramfs. */
const MEMORY_FILE_SYSTEMS = [0x01021994, 0x858458f6];
const ADVICE = 'give the agent --secrets-dir, a folder on a tmpfs that the engine sees at the same path';

/** Folders that are usually on a tmpfs already, best first. */
export function defaultSecretsDirs(): string[] {
  const own = process.getuid?.() === 0 ? '/run' : process.env.XDG_RUNTIME_DIR;
  return [...(own ? [own] : []), '/dev/shm'];
}

/** With the node's ID in it, agents that share a machine leave each other's files alone. */
const prefixOf = (nodeId: string): string => `starling-${nodeId}-`;

/** Keeps a task's secrets and configs in memory-backed files, each bound read-only into its container. */
export class SecretFiles implements Dependency {
  readonly #candidates: string[];
  readonly #secrets: SecretSource;
  readonly #describe: DescribeNode;

  constructor(candidates: string[], secrets: SecretSource, describe: DescribeNode) {
    this.#secrets = secrets;
    this.#candidates = candidates;
    this.#describe = describe;
  }

  async prepare(task: Task, signal: AbortSignal): Promise<Contribution> {
    if (!namesFiles(task)) return {};
    const [root] = await this.#roots();
    if (root === undefined) {
      throw new TaskFailure(
        `secrets and configs are never written to disk, and ${this.#candidates.join(' or ')} is not a tmpfs; ${ADVICE}`,
      );
    }
    const files = await unlessAborted(fetchFiles(task, this.#secrets, this.#describe), signal);
    const folder = join(root, prefixOf(task.nodeId) + task.id);
    // Files are named by number, so that no user's text becomes a path on the host.
    const bound = files.map((file, at) => ({ ...file, source: join(folder, `${at}`) }));
    try {
      // Made afresh, since anyone may have made a folder of this name in a place such as /dev/shm.
      await rm(folder, { recursive: true, force: true });
      await mkdir(folder, { mode: 0o700 });
      for (const file of bound) await write(file.source, file);
    } catch (error) {
      throw new TaskFailure(`cannot write the task's secrets and configs: ${messageOf(error)}`);
    }
    return {
      mounts: bound.map(({ source, path }) => ({ Type: 'bind', Source: source, Target: path, ReadOnly: true })),
      privateFolder: folder,
      explain: (refusal) =>
        refusal.includes(folder)
          ? `the engine cannot see the task's secrets and configs; ${ADVICE}: ${refusal}`
          : undefined,
    };
  }

  async restore(task: Task): Promise<void> {
    if (!namesFiles(task)) return;
    for (const root of await this.#roots()) {
      const folder = await lstat(join(root, prefixOf(task.nodeId) + task.id)).catch(() => undefined);
      // After a reboot, anyone may have made a folder of this name.
      if (folder?.isDirectory() && folder.uid === process.getuid?.()) return;
    }
    throw new TaskFailure("the node no longer has the task's secrets and configs");
  }

  async release(task: Task): Promise<void> {
    if (!namesFiles(task)) return;
    for (const root of await this.#roots()) {
      await rm(join(root, prefixOf(task.nodeId) + task.id), { recursive: true, force: true });
    }
  }

  async releaseStrays(nodeId: string, isKnown: (taskId: string) => boolean): Promise<void> {
    const prefix = prefixOf(nodeId);
    for (const root of await this.#roots()) {
      for (const name of await readdir(root)) {
        const isStray = name.startsWith(prefix) && !isKnown(name.slice(prefix.length));
        if (isStray) await rm(join(root, name), { recursive: true, force: true });
      }
    }
  }

  async #roots(): Promise<string[]> {
    const systems = await Promise.all(this.#candidates.map((dir) => statfs(dir).catch(() => undefined)));
    return this.#candidates.filter((_, at) => MEMORY_FILE_SYSTEMS.includes(systems[at]?.type ?? 0));
  }
}

const namesFiles = ({ spec }: Task): boolean => fileReferences(spec.template.ContainerSpec).length > 0;

async function write(path: string, { content, uid, gid, mode }: TaskFile): Promise<void> {
  await writeFile(path, content, { flag: 'wx', mode: 0o600 });
  await chmod(path, mode);
  // The files of an agent that is not root stay its own, which to a rootless engine is root.
  if (uid === 0 && gid === 0) return;
  await chown(path, uid, gid).catch((error) => {
    throw new Error(`only an agent that runs as root can give a file to ${uid}:${gid} (${messageOf(error)})`);
  });
}
