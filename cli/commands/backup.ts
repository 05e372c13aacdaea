import { open, readFile, rm } from 'node:fs/promises';
import { Command } from 'commander';
import { systemClock } from '../../core/util/clock.ts';
import { secureRandom } from '../../core/util/ids.ts';
import { decodeText } from '../../core/util/text.ts';
import { codeOf } from '../../platform/files.ts';
import { newKeys, readArchive, type Snapshot, writeArchive } from '../backup/archive.ts';
import { type Post, restoreSnapshot, takeSnapshot, withRetries } from '../backup/transfer.ts';
import { call } from '../client/cluster.ts';
import { clusterOf, withClusterOptions } from '../options/options.ts';

const SHORTEST_PASSPHRASE = 8;

interface Flags {
  passphraseFile?: string;
}

function commandFor(name: string): Command {
  return withClusterOptions(new Command(name))
    .argument('<file>')
    .option('--passphrase-file <file>', 'holds the passphrase on its first line; or set STARLING_PASSPHRASE');
}

export function backupCommand(): Command {
  return commandFor('backup')
    .description('save the whole cluster, secrets included, to a file under a passphrase')
    .action(async (path: string, flags: Flags, command: Command) => {
      const keys = newKeys(await passphraseOf(flags), secureRandom);
      const post = await posterFor(command);
      const file = await open(path, 'wx', 0o600).catch((error) => {
        throw codeOf(error) === 'EEXIST' ? new Error(`${path} already exists. Choose another name.`) : error;
      });
      try {
        const snapshot = await takeSnapshot(post, keys, systemClock);
        await file.writeFile(writeArchive(snapshot, keys, secureRandom));
        await file.sync();
        console.log(`Saved ${summaryOf(snapshot)} to ${path}.`);
      } catch (error) {
        await rm(path, { force: true });
        throw error;
      } finally {
        await file.close();
      }
    });
}

export function restoreCommand(): Command {
  return commandFor('restore')
    .description('load a backup into a new cluster, on either backend')
    .action(async (path: string, flags: Flags, command: Command) => {
      const { snapshot, keys } = readArchive(await readFile(path), await passphraseOf(flags));
      await restoreSnapshot(await posterFor(command), snapshot, keys);
      console.log(
        `Restored ${summaryOf(snapshot)}. Within an hour, run on each host the command ` +
          'that "starling join-command" prints. Their containers keep running.',
      );
    });
}

async function posterFor(command: Command): Promise<Post> {
  const cluster = await clusterOf(command);
  return withRetries(
    (path, body, reply) => call(cluster, { method: 'POST', path, body }, reply),
    { clock: systemClock, random: secureRandom },
    ({ message }) => console.error(`Trying again after: ${message}`),
  );
}

async function passphraseOf({ passphraseFile }: Flags): Promise<string> {
  const text =
    passphraseFile === undefined ? process.env.STARLING_PASSPHRASE : decodeText(await readFile(passphraseFile));
  const passphrase = text?.split('\n', 1)[0] ?? '';
  if (passphrase.length < SHORTEST_PASSPHRASE) {
    throw new Error(
      `Give a passphrase of at least ${SHORTEST_PASSPHRASE} characters, in STARLING_PASSPHRASE or with --passphrase-file.`,
    );
  }
  return passphrase;
}

function summaryOf({ items }: Snapshot): string {
  const countOf = (kind: string): string => {
    const { length } = items.filter(({ pk }) => pk === `${kind}s`);
    return `${length} ${kind}${length === 1 ? '' : 's'}`;
  };
  return ['node', 'service', 'secret'].map(countOf).join(', ');
}
