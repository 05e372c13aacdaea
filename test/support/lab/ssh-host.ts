import { existsSync } from 'node:fs';
import { appendFile, mkdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Engine } from './engine.ts';
import type { Host } from './host.ts';
import type { Lab } from './lab.ts';
import { type Outcome, type Process, run } from './process.ts';

const FILES = fileURLToPath(new URL('ssh-host', import.meta.url));

/** For `describeInLab`. */
export const SSH_PROGRAMS = ['ssh', 'sshd', 'ssh-keygen', 'sudo'];

/**
 * A host with a real sshd, whose /etc, /usr/local, /var and /run are its own, so that what is installed there does not
 * reach this machine. `systemctl` is a stand-in. The users are root, `ops`, who may use sudo, and `guest`, who may not.
 *
 *     const ssh = await SshHost.on(lab, engine);
 *     await starling.run('host', 'add', `--ssh-config=${ssh.config}`, `ops@${engine.host.name}`);
 */
export class SshHost {
  private constructor(
    private readonly lab: Lab,
    readonly host: Host,
    /** For `ssh -F`. One file serves all of a lab's hosts, by their names. */
    readonly config: string,
    readonly sshd: Process,
  ) {}

  /** An engine becomes the host's /var/run/docker.sock. Make one host at a time. */
  static async on(lab: Lab, target: Engine | Host): Promise<SshHost> {
    const [host, socket] = 'socket' in target ? [target.host, target.socket] : [target, ''];
    const [config, key, dir] = [join(lab.dir, 'ssh_config'), join(lab.dir, 'ssh_key'), join(host.dir, 'ssh')];
    await mkdir(dir);
    for (const file of [key, join(dir, 'host_key')].filter((each) => !existsSync(each))) {
      await run(['ssh-keygen', '-q', '-t', 'ed25519', '-N', '', '-f', file]);
    }
    await writeFile(join(dir, 'known_hosts'), `${host.address} ${await readFile(join(dir, 'host_key.pub'), 'utf8')}`);
    const settings = [
      `Host ${host.name} ${host.address}`,
      `HostName ${host.address}`,
      `IdentityFile ${key}`,
      `UserKnownHostsFile ${dir}/known_hosts`,
      'IdentitiesOnly yes',
      'IdentityAgent none',
      'BatchMode yes',
      // The default exchange takes a tenth of a second for each connection.
      'KexAlgorithms curve25519-sha256',
    ];
    await appendFile(config, `${settings.join('\n  ')}\n`);
    // The engine is outside the host's mounts, so the agent must keep what it shares with the engine where both see it.
    await mkdir(join(host.dir, 'secrets'), { recursive: true });
    await run(['mount', '-t', 'tmpfs', 'tmpfs', join(host.dir, 'secrets')]);
    const boot = ['sh', join(FILES, 'boot.sh'), host.dir, host.address, `${key}.pub`, socket];
    const sshd = host.spawn(['unshare', '--mount', '--propagation=slave', ...boot]);
    await sshd.waitFor(/Server listening/);
    return new SshHost(lab, host, config, sshd);
  }

  /** The trimmed output of a shell command that must succeed, run as root. */
  run(command: string, input?: string): Promise<string> {
    return this.lab.hub.run(this.words(command), { input });
  }

  attempt(command: string, input?: string): Promise<Outcome> {
    return this.lab.hub.attempt(this.words(command), { input });
  }

  private words(command: string): string[] {
    return ['ssh', '-F', this.config, `root@${this.host.name}`, command];
  }
}
