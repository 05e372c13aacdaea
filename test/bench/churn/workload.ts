// Every round does the same work under new names and ports, and leaves only what stood before it.
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { built, eventually, IMAGE, run } from '../../support/lab/index.ts';
import type { LiveCluster, LiveNode } from '../../support/live-cluster.ts';
import { secretsDirOf } from './measures.ts';

const SERVER = ['sh', '-c', 'echo ready | tee /tmp/index.html; exec httpd -f -h /tmp'];
const BRISK = ['--detach', '--no-resolve-image'];
/** A busy machine is slow, and this benchmark times nothing. */
const PATIENCE_MS = 180_000;
/** As many as a stack's history holds. */
const RELEASES = 10;

const until = (what: string, check: () => Promise<unknown>) => eventually(what, check, PATIENCE_MS);

export class Workload {
  /** These stay for the whole run. */
  readonly residents: LiveNode[];
  /** It joins and leaves in every round. */
  readonly #visitor: LiveNode;

  constructor(private readonly cluster: LiveCluster) {
    this.residents = cluster.nodes.slice(0, -1);
    this.#visitor = cluster.nodes.at(-1);
  }

  /** Fills the histories that have a limit, so that they need not fill during the run. */
  async prepare(): Promise<void> {
    for (const { host } of this.cluster.nodes)
      await run(['mount', '--mkdir', '-t', 'tmpfs', 'tmpfs', secretsDirOf(host)]);
    await this.cluster.docker.run('swarm', 'update', '--task-history-limit=2');
    await this.#leave();
    for (let release = 0; release < RELEASES; release++) await this.#release(`first-${release}`, 'first');
  }

  async round(number: number): Promise<void> {
    const name = `r${String(number).padStart(4, '0')}`;
    const port = 10_000 + 2 * number;
    await this.#join();
    await Promise.all([
      this.#serviceLife(name, port, number % 2 === 0),
      this.#stackLife(`${name}s`, port + 1, number % 2 === 1).then(() => this.#release(name, name)),
    ]);
    await this.#leave();
    for (const { engine } of this.residents) {
      await until('the round has left no container', async () =>
        expect(await engine.docker.lines('ps', '--all', '--quiet', `--filter=name=${name}`)).toEqual([]),
      );
    }
  }

  async #join(): Promise<void> {
    await this.#visitor.startAgent(await this.cluster.docker.run('swarm', 'join-token', '--quiet', 'worker'));
    await this.#visitor.agent.waitFor(/connected to the control plane/, PATIENCE_MS);
  }

  async #leave(): Promise<void> {
    const { agent, host, engine, name } = this.#visitor;
    await agent.stop();
    const flags = [
      `--data-dir=${host.dir}/agent`,
      `--docker-host=${engine.url}`,
      `--secrets-dir=${secretsDirOf(host)}`,
    ];
    await host.run([...(await built('starling-agent')), 'leave', ...flags], { timeoutMs: PATIENCE_MS });
    await this.cluster.docker.run('node', 'rm', '--force', name);
  }

  /** A service on a network of its own, and on a standing one. */
  async #serviceLife(name: string, port: number, isEncrypted: boolean): Promise<void> {
    const { docker, lab, nodes } = this.cluster;
    await docker.run('network', 'create', '--driver=overlay', ...(isEncrypted ? ['--opt=encrypted'] : []), name);
    for (const kind of ['secret', 'config']) await docker.runWith({ input: name }, kind, 'create', name, '-');
    const uses = [name, 'standing_encrypted'].map((network) => `--network=${network}`);
    uses.push(`--secret=${name}`, `--config=${name}`, `--publish=${port}:80`);
    const manner = ['--init', '--restart-delay=0s', '--update-monitor=1s', '--update-parallelism=0'];
    await docker.run('service', 'create', `--name=${name}`, ...BRISK, ...manner, ...uses, IMAGE, ...SERVER);
    await this.#untilRunning(name, 1);
    await docker.run('service', 'scale', '--detach', `${name}=3`);
    const first = await this.#untilRunning(name, 3);

    await until('its port answers', () =>
      lab.hub.run(['busybox', 'wget', '-qO-', `http://${this.residents[0].host.address}:${port}`]),
    );
    await until('it is reached by name', () => docker.run('exec', `${name}.1`, 'wget', '-qO-', name));
    const follower = docker.spawn('service', 'logs', '--follow', name);
    await follower.waitFor(/(ready.*){3}/s, PATIENCE_MS);
    await follower.stop('SIGKILL');

    const [victim] = first;
    await nodes[victim.node].engine.docker.run('kill', victim.id);
    const second = await this.#untilRunning(name, 3, [victim]);
    await docker.run('service', 'update', ...BRISK, '--env-add=VERSION=2', '--replicas=2', name);
    await this.#untilRunning(name, 2, second);

    await docker.run('service', 'rm', name);
    for (const kind of ['secret', 'config', 'network'])
      await until(`its ${kind} goes`, () => docker.run(kind, 'rm', name));
  }

  async #stackLife(name: string, port: number, isEncrypted: boolean): Promise<void> {
    const { docker } = this.cluster;
    const file = await this.#compose(name, name, {
      services: { web: { image: IMAGE, init: true, command: SERVER, secrets: ['key'], ports: [`${port}:80`] } },
      networks: { default: { driver_opts: isEncrypted ? { encrypted: '' } : {} } },
    });
    await docker.run('stack', 'deploy', '--resolve-image=never', '--compose-file', file, name);
    await this.#untilRunning(`${name}_web`, 1);
    await until('the stack goes', () => docker.run('stack', 'rm', name));
  }

  /** The standing stack has a task on each resident, on a plain and an encrypted network. A new key replaces them. */
  async #release(label: string, key: string): Promise<void> {
    const deploy = {
      mode: 'global',
      labels: { label },
      placement: { constraints: [`node.hostname!=${this.#visitor.name}`] },
      update_config: { monitor: '1s', parallelism: 0 },
    };
    const uses = { secrets: ['key'], networks: ['plain', 'encrypted'], ports: ['8080:80'] };
    const file = await this.#compose('standing', key, {
      services: { web: { image: IMAGE, init: true, command: SERVER, ...uses, deploy } },
      networks: { plain: {}, encrypted: { driver_opts: { encrypted: '' } } },
    });
    await this.cluster.starling.spawn('deploy', '--resolve-image=never', '-f', file, 'standing').succeed(PATIENCE_MS);
  }

  async #compose(name: string, key: string, content: object): Promise<string> {
    const file = join(this.cluster.lab.hub.dir, `${name}.yml`);
    await writeFile(`${file}.key`, key);
    await writeFile(file, JSON.stringify({ version: '3.8', ...content, secrets: { key: { file: `${file}.key` } } }));
    return file;
  }

  /** Waits until a service runs this many containers, and none of those that are `gone`. */
  async #untilRunning(service: string, replicas: number, gone: { id: string }[] = []) {
    const look = async () => {
      const running = (await this.cluster.containers(service)).flatMap((ids, node) => ids.map((id) => ({ id, node })));
      expect(running.filter(({ id }) => gone.some((each) => each.id === id))).toEqual([]);
      expect(running).toHaveLength(replicas);
      return running;
    };
    return eventually(`${service} runs ${replicas}`, look, PATIENCE_MS, 1500);
  }
}
