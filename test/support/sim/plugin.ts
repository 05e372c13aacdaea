import {
  type CallOf,
  type Placed,
  type Plugin,
  PluginRefusal,
  type Profile,
} from '../../../agent/csi/client/plugin.ts';
import type { AssignedVolume, Capability } from '../../../core/protocol/volumes.ts';
import type { Clock } from '../../../core/util/clock.ts';
import type { FakeStorage, Method, StoredVolume } from './storage.ts';

/** What a plugin can do. By default, everything. */
export interface PluginOptions {
  /** The plugin's own ID for the node; `null` for a plugin that serves none. By default `csi-HOSTNAME`. */
  nodeId?: string | null;
  topology?: Record<string, string>;
  maxVolumes?: number;
  controller?: boolean;
  /** With no `controller`: it declares one all the same, which runs on another node. */
  isNodeHalf?: boolean;
  creates?: boolean;
  attaches?: boolean;
  stages?: boolean;
}

const isSingleNode = ({ mode }: Capability) => mode.startsWith('SINGLE_NODE');
const hasOther = (nodes: Set<string>, nodeId: string) => [...nodes].some((other) => other !== nodeId);

/** One node's plugin for a `FakeStorage`. */
export class FakePlugin implements Plugin {
  readonly name: string;
  readonly root = { onHost: '/csi', inPlugin: '/csi' };
  readonly nodeId: string;
  #run = 1;
  #isRunning = true;

  constructor(
    readonly storage: FakeStorage,
    private readonly clock: Clock,
    private readonly host: string,
    readonly options: PluginOptions,
  ) {
    this.name = storage.driver;
    this.nodeId = options.nodeId ?? `csi-${host}`;
  }

  /** Until `start`, every call fails. Its mounts stay. */
  stop(): void {
    this.#isRunning = false;
  }

  start(): void {
    this.#isRunning = true;
    this.#run++;
  }

  /** As a reboot does. */
  loseMounts(): void {
    for (const { staged, published } of this.storage.volumes.values()) {
      staged.delete(this.nodeId);
      published.delete(this.nodeId);
    }
  }

  profile(signal: AbortSignal): Promise<Profile> {
    const { nodeId, topology, maxVolumes = 0, controller = true, creates = true, stages = true } = this.options;
    const { attaches = true } = this.options;
    return this.#take('probe', { volumeId: '' }, signal, () => ({
      run: String(this.#run),
      isNodeHalf: this.options.isNodeHalf ?? false,
      hasTopology: topology !== undefined,
      controller: controller ? { creates, attaches, attachesReadOnly: true } : undefined,
      node:
        nodeId === null
          ? undefined
          : { id: this.nodeId, maxVolumes, stages, topology: topology && { Segments: topology } },
    }));
  }

  /** The volume is put in the first preferred place, or else the first requisite one, or else anywhere. */
  create(call: CallOf<'create'>, signal: AbortSignal) {
    const volumeId = `vol-${call.name}`;
    return this.#take('create', { ...call, volumeId }, signal, () => {
      this.#requireCapability('creates');
      this.storage.volume(volumeId).created ??= call;
      const accessibleTopology = [...call.preferred, ...call.requisite].slice(0, 1);
      return { volumeId, capacityBytes: call.requiredBytes ?? 0, volumeContext: call.parameters, accessibleTopology };
    });
  }

  delete(call: CallOf<'delete'>, signal: AbortSignal) {
    return this.#take('delete', call, signal, () => {
      this.#requireCapability('creates');
      const volume = this.storage.volumes.get(call.volumeId);
      const users = [...(volume?.attached ?? []), ...(volume?.staged ?? []), ...(volume?.published ?? [])];
      const live = users.filter((nodeId) => volume?.attached.has(nodeId) || !this.#isUnreachable(nodeId));
      this.storage.require(live.length === 0, `${call.volumeId} was deleted while ${live[0]} had it`);
      this.storage.volumes.delete(call.volumeId);
    });
  }

  attach(call: CallOf<'publish'>, signal: AbortSignal) {
    const { volumeId, nodeId, capability } = call;
    return this.#take('attach', call, signal, () => {
      this.#requireCapability('attaches');
      const { attached } = this.#existing(volumeId);
      const isSecond = isSingleNode(capability) && hasOther(attached, nodeId);
      this.storage.require(!isSecond, `${volumeId} was attached to ${nodeId} while ${[...attached][0]} had it`);
      attached.add(nodeId);
      return { device: `${nodeId}/${volumeId}` };
    });
  }

  detach(call: CallOf<'unpublish'>, signal: AbortSignal) {
    const { volumeId, nodeId } = call;
    return this.#take('detach', call, signal, () => {
      this.#requireCapability('attaches');
      const volume = this.storage.volumes.get(volumeId);
      const isMounted = volume?.attached.has(nodeId) && (volume.staged.has(nodeId) || volume.published.has(nodeId));
      this.storage.require(
        !isMounted || this.#isUnreachable(nodeId),
        `${volumeId} was detached while ${nodeId} used it`,
      );
      volume?.attached.delete(nodeId);
    });
  }

  stage(volume: AssignedVolume, signal: AbortSignal) {
    return this.#take('stage', volume, signal, () => {
      this.#requireCapability('stages');
      this.#usable(volume).staged.add(this.nodeId);
    });
  }

  publish(volume: AssignedVolume, isStaged: boolean, signal: AbortSignal) {
    return this.#take('publish', volume, signal, () => {
      const { staged, published } = this.#usable(volume);
      const mustStage = this.options.stages ?? true;
      const isInOrder = isStaged === mustStage && staged.has(this.nodeId) === mustStage;
      this.storage.require(isInOrder, `${volume.volumeId} was published on ${this.host} without being staged`);
      published.add(this.nodeId);
      return `/csi/published/${volume.id}`;
    });
  }

  unpublish(volume: Placed, signal: AbortSignal) {
    return this.#take('unpublish', volume, signal, () => {
      this.beforeUnpublish(volume.id);
      this.storage.volumes.get(volume.volumeId)?.published.delete(this.nodeId);
    });
  }

  unstage(request: Placed, signal: AbortSignal) {
    const { volumeId } = request;
    return this.#take('unstage', request, signal, () => {
      this.#requireCapability('stages');
      const volume = this.storage.volumes.get(volumeId);
      this.storage.require(!volume?.published.has(this.nodeId), `${volumeId} was unstaged while still published`);
      volume?.staged.delete(this.nodeId);
    });
  }

  /** Lets the node check that none of its containers has the volume. */
  beforeUnpublish: (id: string) => void = () => {};

  /** For a plugin that also does the thing for real. */
  protected tookEffect(_method: Method, _request: object): void {}

  #existing(volumeId: string): StoredVolume {
    const { controller = true, creates = true } = this.options;
    if (controller && creates && !this.storage.volumes.has(volumeId)) throw new PluginRefusal(`no volume ${volumeId}`);
    return this.storage.volume(volumeId);
  }

  /** A volume that was taken from a node that could not be told just fails there. */
  #usable({ volumeId, capability, publishContext }: AssignedVolume): StoredVolume {
    const volume = this.#existing(volumeId);
    const { controller = true, attaches = controller } = this.options;
    if (attaches || publishContext.device !== undefined) {
      const wasAttached = publishContext.device === `${this.nodeId}/${volumeId}`;
      this.storage.require(wasAttached, `${volumeId} was mounted on ${this.host} before it was attached`);
      if (!volume.attached.has(this.nodeId)) throw new PluginRefusal(`${volumeId} is not attached to this node`);
    } else {
      const rival = [...volume.published].find((other) => other !== this.nodeId && !this.#isUnreachable(other));
      this.storage.require(!isSingleNode(capability) || !rival, `${volumeId} is on ${rival} and on ${this.nodeId}`);
    }
    return volume;
  }

  #isUnreachable(nodeId: string): boolean {
    return this.storage.unreachable.get(nodeId)?.() ?? false;
  }

  #requireCapability(name: 'creates' | 'attaches' | 'stages'): void {
    const lacks = this.options[name] === false || (name !== 'stages' && this.options.controller === false);
    this.storage.require(!lacks, `the plugin on ${this.host} was called as one that ${name}`);
  }

  async #take<T>(method: Method, request: { volumeId: string }, signal: AbortSignal, effect: () => T): Promise<T> {
    if (!this.#isRunning) throw new Error('cannot connect to the plugin');
    const call = { method, host: this.host, volumeId: request.volumeId, request, at: this.clock.now() };
    return this.storage.take(call, signal, () => {
      const result = effect();
      this.tookEffect(method, request);
      return result;
    });
  }
}
