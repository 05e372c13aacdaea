import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { type KeyPair, makeAuthority } from '../../../infra/local/certificates.ts';
import { Engine, type EngineOptions, IMAGE, packBusybox } from './engine.ts';
import { Host } from './host.ts';
import { run } from './process.ts';
import { Router, type RouterOptions } from './router.ts';

const TEARDOWN = fileURLToPath(new URL('teardown.sh', import.meta.url));

/** Reserved for benchmarks, and outside the pools from which Docker and Swarm draw. */
const SUBNET = '198.18.0';

/**
 * A private network with no route out: a hub that holds a bridge, and hosts plugged into it.
 *
 *     const lab = await Lab.create();
 *     const engine = await lab.addEngine('n1');
 *     await engine.docker.run('run', '--rm', IMAGE, 'true');
 *     await lab.close();
 */
export class Lab {
  readonly name = `lab${randomBytes(4).toString('hex')}`;
  /** Not the system's temporary folder, which may be too long a path for the sockets below it. */
  readonly dir = `/tmp/${this.name}`;
  /** Where servers and clients run. Every host reaches its address. */
  readonly hub = this.describeHost('hub', 1);
  private readonly authorityFile = join(this.dir, 'ca.pem');
  /** Makes Node trust the certificates that `authority` issues. The lab's engines already do. */
  readonly trust = { NODE_EXTRA_CA_CERTS: this.authorityFile };
  private readonly hosts = [this.hub];
  private readonly routers = new Map<string, Router>();
  private busybox: Promise<string> | undefined;

  // It acts when its input closes, so the lab is cleared away even if the test process is killed.
  private readonly janitor = spawn('bash', [TEARDOWN, this.name], {
    detached: true,
    stdio: ['pipe', 'ignore', 'pipe'],
  });
  private readonly cleared = Promise.all([text(this.janitor.stderr), once(this.janitor, 'close')]);

  private constructor(readonly authority: KeyPair) {}

  static async create(): Promise<Lab> {
    const lab = new Lab(await makeAuthority(Date.now()));
    await mkdir(lab.dir, { mode: 0o711 });
    await writeFile(lab.authorityFile, lab.authority.cert);
    await plugIn(lab.hub, 'bridge0', ['link add bridge0 type bridge']);
    return lab;
  }

  /** The name is the host name: at most 12 letters, digits and hyphens. */
  async addHost(name: string, behind?: Router): Promise<Host> {
    const host = this.describeHost(name, this.hosts.length + 1, behind);
    const { namespace } = behind?.host ?? this.hub;
    this.hosts.push(host);
    await plugIn(host, 'eth0', [`link add eth0 type veth peer name to-${name} netns ${namespace}`]);
    await run(['ip', '-n', namespace, 'link', 'set', `to-${name}`, 'master', 'bridge0', 'up']);
    if (behind) await run(['ip', '-n', host.namespace, 'route', 'add', 'default', 'via', `${behind.range}.1`]);
    return host;
  }

  /** A NAT router, to put hosts behind. It needs `nft`. */
  async addRouter(name: string, options: RouterOptions = {}): Promise<Router> {
    const router = new Router(await this.addHost(name), options);
    this.routers.set(name, router);
    await router.start();
    return router;
  }

  router(name: string): Router {
    const router = this.routers.get(name);
    if (!router) throw new Error(`The lab has no router ${name}.`);
    return router;
  }

  /** Drops all that passes between two of the hub's hosts or routers, by name, until the result is called. */
  async block(one: string, other: string): Promise<() => Promise<void>> {
    const table = `bridge block-${one}-${other}`;
    const ports = `{ "to-${one}", "to-${other}" }`;
    await this.hub.nft(
      `table ${table} { chain forward { type filter hook forward priority 0; iifname ${ports} oifname ${ports} drop; }; }`,
    );
    return () => this.hub.nft(`delete table ${table}`);
  }

  /** A new host that runs an engine, with `IMAGE` loaded. */
  async addEngine(name: string, options?: EngineOptions, behind?: Router): Promise<Engine> {
    const engine = new Engine(await this.addHost(name, behind), this.authorityFile);
    this.busybox ??= packBusybox(this.dir);
    const [tar] = await Promise.all([this.busybox, engine.start(options)]);
    await engine.docker.run('import', '--change=CMD ["/bin/sh"]', '--change=ENV PATH=/bin', tar, IMAGE);
    return engine;
  }

  /** The last words of every long-lived process, to show after a failure. */
  logs(lines = 20): string {
    const daemons = this.hosts.flatMap((host) => host.daemons);
    return daemons.map((daemon) => `--- ${daemon.label.slice(0, 100)}\n${daemon.tail(lines)}`).join('\n');
  }

  /** Ends every process and container, and removes the mounts, cgroups, namespaces and files. */
  async close(): Promise<void> {
    this.janitor.stdin.end();
    const [complaints, [code]] = await this.cleared;
    if (code !== 0) throw new Error(`${this.name} was not cleared away:\n${complaints}`);
  }

  private describeHost(name: string, number: number, behind?: Router): Host {
    return new Host({
      name,
      namespace: `${this.name}-${name}`,
      address: behind?.nextAddress() ?? `${SUBNET}.${number}`,
      dir: join(this.dir, name),
      hubNamespace: behind?.host.namespace ?? `${this.name}-hub`,
    });
  }
}

async function plugIn(host: Host, device: string, makeDevice: string[]): Promise<void> {
  await mkdir(host.dir);
  await run(['ip', 'netns', 'add', host.namespace]);
  // A bridge with no address of its own takes that of a port, and changes it as hosts are added.
  const mac = `02:00:00:00:00:${Number(host.address.split('.')[3]).toString(16).padStart(2, '0')}`;
  const steps = [
    ...makeDevice,
    `address add ${host.address}/24 dev ${device}`,
    `link set ${device} address ${mac} up`,
    'link set lo up',
  ];
  await run(['ip', '-n', host.namespace, '-batch', '-'], { input: `${steps.join('\n')}\n` });
}
