import type { Host } from './host.ts';
import type { Environment, Outcome, Process, RunOptions } from './process.ts';

/** The stock `docker` command, run on a host and pointed at one engine or cluster. */
export class DockerCli {
  constructor(
    private readonly host: Host,
    readonly env: Environment,
    private readonly program = 'docker',
  ) {}

  /** The trimmed output of a command that must succeed. */
  run(...args: string[]): Promise<string> {
    return this.runWith({}, ...args).catch((error: Error) => {
      // As in Swarm, a node that reconnects between the CLI's read and its write has a new version.
      if (args[0] === 'node' && error.message.includes('update out of sequence')) return this.runWith({}, ...args);
      throw error;
    });
  }

  runWith(options: Omit<RunOptions, 'env'>, ...args: string[]): Promise<string> {
    return this.host.run([this.program, ...args], { ...options, env: this.env });
  }

  async lines(...args: string[]): Promise<string[]> {
    return (await this.run(...args)).split('\n').filter((line) => line !== '');
  }

  /** For a command that may fail. */
  attempt(...args: string[]): Promise<Outcome> {
    return this.host.attempt([this.program, ...args], { env: this.env });
  }

  /** For a command that follows, such as `events`. */
  spawn(...args: string[]): Process {
    return this.host.spawn([this.program, ...args], { env: this.env });
  }
}

/** For `docker events`. The CLI cuts `0s` to a whole second, which would leave out the latest events. */
export const untilNow = (): string => `--until=${Date.now() / 1000}`;
