import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { DockerCli } from './docker-cli.ts';
import {
  DEFAULT_IMAGE_STORE,
  DEFAULT_VERSION,
  type EngineVersion,
  engineEnvironment,
  type ImageStore,
} from './engine-versions.ts';
import type { Host } from './host.ts';
import { type Environment, type Process, run } from './process.ts';

/** Busybox and its links in /bin. Every engine of a lab has it; no image can be pulled. */
export const IMAGE = 'lab/busybox:1';

export interface EngineOptions {
  /** The engine's daemon.json, such as `{ labels: ['disk=ssd'] }`. */
  config?: object;
  env?: Environment;
  /** For the engine and all that starts on its host afterwards. */
  resolvConf?: string;
  /** These two hold for later starts too, until another is given. */
  version?: EngineVersion;
  imageStore?: ImageStore;
}

/** A real Docker engine on a lab's host. */
export class Engine {
  readonly socket: string;
  /** `unix://…`, as `DOCKER_HOST` and `--docker-host` take it. */
  readonly url: string;
  readonly docker: DockerCli;
  private readonly dir: string;
  private daemon: Process | undefined;
  private version = DEFAULT_VERSION;
  private imageStore = DEFAULT_IMAGE_STORE;

  constructor(
    readonly host: Host,
    private readonly authorityFile: string,
  ) {
    this.dir = join(host.dir, 'engine');
    this.socket = join(this.dir, 'engine.sock');
    this.url = `unix://${this.socket}`;
    this.docker = new DockerCli(host, { DOCKER_HOST: this.url });
  }

  /** Also starts an engine again after `stop`, with the images and containers that it had. */
  async start({
    config = {},
    env,
    resolvConf,
    version = this.version,
    imageStore = this.imageStore,
  }: EngineOptions = {}): Promise<void> {
    if (resolvConf) await this.host.useResolvConf(resolvConf);
    this.version = version;
    this.imageStore = imageStore;
    const store = imageStore === 'containerd' && { features: { 'containerd-snapshotter': true } };
    await mkdir(this.dir, { recursive: true });
    await writeFile(join(this.dir, 'daemon.json'), JSON.stringify({ ...store, ...config }));
    const command = [
      'dockerd',
      `--host=${this.url}`,
      `--config-file=${this.dir}/daemon.json`,
      `--data-root=${this.dir}/data`,
      `--exec-root=${this.dir}/run`,
      `--pidfile=${this.dir}/pid`,
      `--containerd-namespace=${this.host.namespace}`,
      `--containerd-plugins-namespace=${this.host.namespace}-plugins`,
    ];
    this.daemon = this.host.spawn(command, {
      env: { ...engineEnvironment(version), ...env, SSL_CERT_FILE: this.authorityFile },
    });
    await this.daemon.waitFor(/API listen on/);
  }

  async stop(): Promise<void> {
    await this.daemon?.stop();
  }
}

/** Writes the root file system of `IMAGE` as a tar file, for `docker import`. */
export async function packBusybox(dir: string): Promise<string> {
  const script = `
    mkdir -p root/bin root/etc root/tmp && chmod 1777 root/tmp
    cp "$(command -v busybox)" root/bin/busybox
    for applet in $(busybox --list); do [ "$applet" = busybox ] || ln -s busybox "root/bin/$applet"; done
    printf 'root:x:0:0::/:/bin/sh\\nnobody:x:65534:65534::/:/bin/false\\n' > root/etc/passwd
    printf 'root:x:0:\\nnogroup:x:65534:\\n' > root/etc/group
    tar -C root -cf busybox.tar .`;
  await run(['sh', '-ec', script], { cwd: dir });
  return join(dir, 'busybox.tar');
}
