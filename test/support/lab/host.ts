import { writeFile } from 'node:fs/promises';
import { DEFAULT_VERSION, engineEnvironment } from './engine-versions.ts';
import { type Outcome, Process, type RunOptions, run, type SpawnOptions } from './process.ts';

export interface HostOptions {
  name: string;
  namespace: string;
  address: string;
  dir: string;
  /** The namespace that holds the other end of this host's cable. */
  hubNamespace: string;
}

/** A network namespace with a host name and a folder of its own. It shares the machine's files and processes. */
export class Host {
  readonly name: string;
  readonly namespace: string;
  readonly address: string;
  readonly dir: string;
  /** Everything started with `spawn`, for showing its output after a failure. */
  readonly daemons: Process[] = [];
  private readonly hubNamespace: string;
  private ownMounts: string[] = [];

  constructor(options: HostOptions) {
    this.name = options.name;
    this.namespace = options.namespace;
    this.address = options.address;
    this.dir = options.dir;
    this.hubNamespace = options.hubNamespace;
  }

  /** Starts a long-lived process, which ends with the lab at the latest. */
  spawn(command: string[], options?: SpawnOptions): Process {
    const daemon = this.start(command, options);
    this.daemons.push(daemon);
    return daemon;
  }

  /** The trimmed standard output of a command that must succeed. */
  run(command: string[], options: RunOptions = {}): Promise<string> {
    return this.start(command, options).succeed(options.timeoutMs);
  }

  /** For a command that may fail. */
  attempt(command: string[], options: RunOptions = {}): Promise<Outcome> {
    return this.start(command, options).finish(options.timeoutMs);
  }

  /** Loads an nftables script. */
  async nft(script: string): Promise<void> {
    await this.run(['nft', script]);
  }

  /** What starts from now on sees this as /etc/resolv.conf, in a mount namespace from which nothing reaches the machine. */
  async useResolvConf(content: string): Promise<void> {
    const file = `${this.dir}/resolv.conf`;
    await writeFile(file, content);
    const mount = 'mount --bind "$0" /etc/resolv.conf && exec "$@"';
    this.ownMounts = ['unshare', '--mount', '--propagation=slave', 'sh', '-c', mount, file];
  }

  /** Pulls the cable. Unix sockets still reach the host. */
  async cutOff(): Promise<void> {
    await run(['ip', '-n', this.hubNamespace, 'link', 'set', `to-${this.name}`, 'down']);
  }

  async reconnect(): Promise<void> {
    await run(['ip', '-n', this.hubNamespace, 'link', 'set', `to-${this.name}`, 'up']);
  }

  private start(command: string[], options: SpawnOptions = {}): Process {
    // Each step execs the next, so signals reach the command. `ip netns exec` would remount /sys and hide the cgroups.
    const enter = ['nsenter', `--net=/run/netns/${this.namespace}`, ...this.ownMounts, 'unshare', '--uts'];
    const named = ['sh', '-c', 'hostname "$0" && exec "$@"', this.name];
    // With these, a client that was given no endpoint finds nothing, rather than the machine's own engine.
    const noEngine = { HOME: this.dir, DOCKER_HOST: `unix://${this.dir}/no-engine.sock` };
    const env = { ...noEngine, ...engineEnvironment(DEFAULT_VERSION), ...options.env };
    return new Process(`[${this.name}] ${command.join(' ')}`, [...enter, ...named, ...command], { ...options, env });
  }
}
