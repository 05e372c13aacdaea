import { expect } from 'vitest';
import type { NetworkCheck } from '../../core/protocol/network-check.ts';
import { eventually, IMAGE } from './lab/index.ts';
import type { LiveCluster } from './live-cluster.ts';

export const ENCRYPTION_PROGRAMS = ['nft', 'conntrack', 'wg', 'wireguard-go'];

const FILE_BYTES = 2 ** 21;
const SERVER = `yes top-secret | head -c ${FILE_BYTES} > /tmp/file; exec httpd -f -h /tmp`;

/** One task on each of some nodes, on the encrypted network `safe`. Each serves a large file. Tasks go by their nodes. */
export class EncryptedTasks {
  private constructor(
    private readonly cluster: LiveCluster,
    private readonly tasks: Record<string, { id: string; address: string }>,
  ) {}

  static async start(cluster: LiveCluster, but: string): Promise<EncryptedTasks> {
    const { docker, nodes } = cluster;
    await docker.run('network', 'create', '--driver=overlay', '--opt=encrypted', 'safe');
    const flags = ['--detach', '--no-resolve-image', '--init', '--mode=global', `--constraint=node.hostname!=${but}`];
    await docker.run('service', 'create', '--name=files', '--network=safe', ...flags, IMAGE, 'sh', '-c', SERVER);
    const spread = await cluster.untilSpread(
      'files',
      nodes.map(({ name }) => Number(name !== but)),
    );
    const format = '--format={{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}';
    const tasks = nodes.flatMap(({ name, engine }, at) =>
      spread[at].map(async (id) => [name, { id, address: await engine.docker.run('inspect', format, id) }]),
    );
    return new EncryptedTasks(cluster, Object.fromEntries(await Promise.all(tasks)));
  }

  /** As `starling network check` shows them: `direct`, `none`, or `by` and the relay, under keys such as `n2 n3`. */
  async paths(): Promise<Record<string, string>> {
    const { stdout } = await this.cluster.starling.attempt('network', 'check', '--json', 'safe');
    const [{ Pairs }]: NetworkCheck[] = JSON.parse(stdout);
    return Object.fromEntries(
      Pairs.map(({ Nodes: [a, b], Path, Relay }) => [`${a.Name} ${b.Name}`, Relay ? `by ${Relay.Name}` : Path]),
    );
  }

  untilPaths(expected: Record<string, unknown>): Promise<Record<string, string>> {
    return eventually('the paths are as expected', async () => {
      const paths = await this.paths();
      expect(paths).toMatchObject(expected);
      return paths;
    });
  }

  /** Each fetches the other's file, as fast as it can. */
  async exchange(one: string, other: string): Promise<void> {
    const fetch = (from: string, to: string): Promise<string> =>
      this.sh(from, `timeout 30 wget -qO- ${this.tasks[to].address}/file | wc -c`);
    const sizes = await Promise.all([fetch(one, other), fetch(other, one)]);
    expect(sizes, `between ${one} and ${other}`).toEqual([`${FILE_BYTES}`, `${FILE_BYTES}`]);
  }

  untilReached(from: string, to: string, bytes = 56): Promise<string> {
    return eventually(`${from} reaches ${to}`, () =>
      this.sh(from, `ping -c1 -W1 -s${bytes} ${this.tasks[to].address}`),
    );
  }

  /**
   * Fails if traffic between these pairs is interrupted by `change`. It must not call `exchange`, as TCP fills
   * wireguard-go's socket until packets drop. A lone ping may go missing, in the instant that rules are replaced.
   */
  async expectSteady(pairs: [from: string, to: string][], change: () => Promise<unknown>): Promise<void> {
    const pings = await Promise.all(pairs.map(([from, to]) => this.keepPinging(from, to)));
    await change();
    for (const [at, stop] of pings.entries()) {
      expect(await stop(), `pings lost in a row from ${pairs[at].join(' to ')}`).toBeLessThanOrEqual(1);
    }
  }

  sh(node: string, script: string): Promise<string> {
    return this.cluster.node(node).engine.docker.run('exec', this.tasks[node].id, 'sh', '-c', script);
  }

  /** Pings fifty times a second. The function that it gives stops that, and tells the most that were lost in a row. */
  private async keepPinging(from: string, to: string): Promise<() => Promise<number>> {
    const script = `echo $$ > /tmp/pinging-${to}; exec ping -i0.02 ${this.tasks[to].address}`;
    const ping = this.cluster.node(from).engine.docker.spawn('exec', this.tasks[from].id, 'sh', '-c', script);
    const answered = (): number[] => [...ping.stdout.matchAll(/seq=(\d+) /g)].map(([, seq]) => Number(seq));
    await ping.waitFor(/seq=/);
    return async () => {
      // Losses are counted between answers, so the last must be followed by one.
      const { length } = answered();
      await eventually(`${to} still answers ${from}`, () => expect(answered().length).toBeGreaterThan(length + 5));
      await this.sh(from, `kill $(cat /tmp/pinging-${to})`);
      const numbers = answered().sort((a, b) => a - b);
      return Math.max(...numbers.slice(1).map((number, before) => number - numbers[before] - 1));
    };
  }
}
