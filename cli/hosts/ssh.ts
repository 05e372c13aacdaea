import { quote } from '../../core/util/shell.ts';
import { attempt, type Input, wordsOf } from './programs.ts';

export interface SshFlags {
  sshConfig?: string;
  sshOption?: string[];
}

/** A host on which scripts run as root. */
export interface Remote {
  readonly destination: string;
  /** Gives what an `sh -e` script printed. It gets `args` as `$1` and so on. Secrets belong in `input`. */
  run(script: string, args?: string[], input?: Input): Promise<string>;
}

export class ConnectionFailed extends Error {}

/** The user's own options come first, and ssh takes the first value that it finds. */
const DEFAULTS = ['ConnectTimeout=20', 'ServerAliveInterval=10', 'Compression=yes', 'RemoteCommand=none'];
const AS_ROOT = 'if [ "$(id -u)" = 0 ]; then exec "$@"; else exec sudo -n -- "$@"; fi';
const SSH_FAILED = 255;

export function checkDestination(destination: string): void {
  if (/^[^-\s\p{Cc}][^\s\p{Cc}]*$/u.test(destination)) return;
  const forms = 'USER@HOST, ssh://USER@HOST:PORT or a name from your ssh configuration';
  throw new Error(`${JSON.stringify(destination)} is not a host. Give ${forms}.`);
}

/** Goes through the system's `ssh`, so the user's configuration, keys and known hosts apply. */
export function sshTo(destination: string, { sshConfig, sshOption = [] }: SshFlags): Remote {
  checkDestination(destination);
  const options = [
    ...(sshConfig === undefined ? [] : ['-F', sshConfig]),
    ...[...sshOption, ...DEFAULTS].flatMap((option) => ['-o', option]),
  ];
  return {
    destination,
    async run(script, args = [], input = '') {
      const command = ['sh', '-c', AS_ROOT, 'sh', 'sh', '-ec', script, 'starling', ...args].map(quote).join(' ');
      const outcome = await attempt('ssh', [...options, '-T', '--', destination, command], input);
      if (outcome.code === 0) return outcome.stdout;
      const words = wordsOf(outcome);
      if (outcome.code === SSH_FAILED) {
        throw new ConnectionFailed(`${words}\nCheck that \`ssh ${quote(destination)}\` works.`);
      }
      const isSudo = /^sudo: a password is required|sudo: (command )?not found|sudoers|may not run sudo/m.test(words);
      throw new Error(isSudo ? `${words}\nLog in as root, or as a user whom sudo asks for no password.` : words);
    },
  };
}
