import { execFileSync } from 'node:child_process';
import {
  closeSync,
  existsSync,
  mkdirSync,
  openSync,
  readFileSync,
  rmSync,
  statSync,
  truncateSync,
  writeFileSync,
} from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { Server, ServerCredentials, status } from '@grpc/grpc-js';
import { PluginRefusal } from '../../../agent/csi/client/plugin.ts';
import { type MethodName, methodNamed } from '../../../agent/csi/client/protocol.ts';
import { systemClock } from '../../../core/util/clock.ts';
import { messageOf } from '../../../core/util/log.ts';
import { FakePlugin, type PluginOptions } from '../sim/plugin.ts';
import { FakeStorage, type Method } from '../sim/storage.ts';

const DISK_BYTES = 1024 * 1024;

/** Storage that every host of a lab can reach: a folder for each volume, or a file on a loop device. */
export class LabStorage extends FakeStorage {
  readonly #devices = new Map<string, { path: string; descriptor: number }>();

  constructor(readonly dir: string) {
    super();
  }

  folderOf(volumeId: string): string {
    const folder = join(this.dir, volumeId);
    mkdirSync(folder, { recursive: true });
    return folder;
  }

  deviceOf(volumeId: string): string {
    const known = this.#devices.get(volumeId);
    if (known) return known.path;
    const disk = join(this.folderOf(volumeId), 'disk');
    writeFileSync(disk, '');
    truncateSync(disk, DISK_BYTES);
    const path = execFileSync('losetup', ['--find', '--show', disk], { encoding: 'utf8' }).trim();
    this.#devices.set(volumeId, { path, descriptor: openSync(path, 'r') });
    // The kernel puts this off until the descriptor closes, so the device is freed however the test ends.
    execFileSync('losetup', ['--detach', path]);
    return path;
  }

  erase(volumeId: string): void {
    const device = this.#devices.get(volumeId);
    if (device) closeSync(device.descriptor);
    this.#devices.delete(volumeId);
    rmSync(this.folderOf(volumeId), { recursive: true });
  }
}

/** The mount points at or below a path. */
export function mountsUnder(path: string): string[] {
  const points = readFileSync('/proc/mounts', 'utf8')
    .split('\n')
    .map((line) => line.split(' ')[1] ?? '');
  return points.filter((point) => point === path || point.startsWith(`${path}/`));
}

function bind(source: string, target: string, readOnly = false): void {
  if (mountsUnder(target).length === 0) execFileSync('mount', ['-o', readOnly ? 'bind,ro' : 'bind', source, target]);
}

function unbind(target: string): void {
  if (mountsUnder(target).length > 0) execFileSync('umount', [target]);
}

/**
 * A CSI plugin that serves gRPC on a unix socket and makes real mounts. The order of calls is enforced, and faults
 * are injected, by its storage, just as in the simulator.
 */
export class LabPlugin extends FakePlugin {
  #server: Server | undefined;

  constructor(
    private readonly disks: LabStorage,
    host: string,
    readonly socket: string,
    options: PluginOptions = {},
  ) {
    super(disks, systemClock, host, options);
  }

  async listen(): Promise<void> {
    const server = new Server();
    this.#server = server;
    for (const [name, handle] of Object.entries(this.#handlers())) {
      const method = methodNamed(name as MethodName);
      server.addService(
        { call: method },
        {
          call: (call, reply) => {
            const cancelled = new AbortController();
            call.on('cancelled', () => cancelled.abort());
            handle(ourTerms(call.request), cancelled.signal).then(
              (response) => reply(null, response ?? {}),
              (error) => {
                const code = error instanceof PluginRefusal ? status.FAILED_PRECONDITION : status.INTERNAL;
                reply({ code: error.code in status ? error.code : code, details: messageOf(error) });
              },
            );
          },
        },
      );
    }
    rmSync(this.socket, { force: true });
    await promisify(server.bindAsync.bind(server))(`unix:${this.socket}`, ServerCredentials.createInsecure());
  }

  /** Its mounts stay. */
  close(): void {
    this.#server?.forceShutdown();
  }

  protected override tookEffect(method: Method, { volumeId, block, stagingTargetPath, targetPath, readOnly }): void {
    if (method === 'delete') this.disks.erase(volumeId);
    if (method === 'stage') {
      this.disks.require(
        statSync(stagingTargetPath, { throwIfNoEntry: false })?.isDirectory() === true,
        'no staging folder',
      );
      if (!block) bind(this.disks.folderOf(volumeId), stagingTargetPath);
    }
    if (method === 'publish') {
      this.disks.require(existsSync(dirname(targetPath)), 'the target has no parent folder');
      if (!existsSync(targetPath)) block ? writeFileSync(targetPath, '') : mkdirSync(targetPath);
      const source = block ? this.disks.deviceOf(volumeId) : stagingTargetPath || this.disks.folderOf(volumeId);
      bind(source, targetPath, readOnly);
    }
    if (method === 'unpublish') unbind(targetPath);
    if (method === 'unstage') unbind(stagingTargetPath);
  }

  /** A service that the plugin lacks is left out, and so answers UNIMPLEMENTED. */
  #handlers(): Record<string, (request, signal: AbortSignal) => Promise<unknown>> {
    const { controller = true, creates = true, attaches = true, stages = true, topology, maxVolumes } = this.options;
    const listing = (field: string, types: Record<string, unknown>) => async () => ({
      capabilities: Object.keys(types).flatMap((type) => (types[type] ? { [field]: { type } } : [])),
    });
    return {
      'Identity/Probe': (_, signal) => this.profile(signal).then(() => ({})),
      'Identity/GetPluginCapabilities': listing('service', {
        CONTROLLER_SERVICE: controller,
        VOLUME_ACCESSIBILITY_CONSTRAINTS: topology,
      }),
      ...(controller && {
        'Controller/ControllerGetCapabilities': listing('rpc', {
          CREATE_DELETE_VOLUME: creates,
          PUBLISH_UNPUBLISH_VOLUME: attaches,
        }),
        'Controller/CreateVolume': async (request, signal) => {
          const { accessibleTopology, ...volume } = await this.create(request, signal);
          return {
            volume: {
              ...volume,
              accessibleTopology: accessibleTopology.map(({ Segments }) => ({ segments: Segments })),
            },
          };
        },
        'Controller/DeleteVolume': (request, signal) => this.delete(request, signal),
        'Controller/ControllerPublishVolume': async (request, signal) => ({
          publishContext: await this.attach(request, signal),
        }),
        'Controller/ControllerUnpublishVolume': (request, signal) => this.detach(request, signal),
      }),
      ...(this.options.nodeId !== null && {
        'Node/NodeGetCapabilities': listing('rpc', { STAGE_UNSTAGE_VOLUME: stages }),
        'Node/NodeGetInfo': async () => ({
          nodeId: this.nodeId,
          maxVolumesPerNode: maxVolumes,
          accessibleTopology: topology && { segments: topology },
        }),
        'Node/NodeStageVolume': (request, signal) => this.stage(request, signal),
        'Node/NodePublishVolume': (request, signal) =>
          this.publish(request, request.stagingTargetPath !== '', signal).then(() => ({})),
        'Node/NodeUnpublishVolume': (request, signal) => this.unpublish(request, signal),
        'Node/NodeUnstageVolume': (request, signal) => this.unstage(request, signal),
      }),
    };
  }
}

/** A CSI request, with the fields that `FakePlugin` reads added to it. */
function ourTerms(request) {
  const { accessMode, block, mount } = request.volumeCapability ?? request.volumeCapabilities?.[0] ?? {};
  const places = (list: string) =>
    (request.accessibilityRequirements?.[list] ?? []).map(({ segments }) => ({ Segments: segments }));
  return {
    ...request,
    ...request.capacityRange,
    id: basename(request.targetPath ?? ''),
    block,
    capability: { mode: accessMode?.mode, mount },
    readOnly: request.readonly,
    requisite: places('requisite'),
    preferred: places('preferred'),
  };
}
