import { stat } from 'node:fs/promises';
import type { z } from 'zod';
import type { AssignedVolume, CreatedVolume } from '../../../core/protocol/volumes.ts';
import { callPlugin, tolerate } from './channel.ts';
import { Attached, Capabilities, Created, capabilityMessage, createMessage, NodeInfo, Readiness } from './messages.ts';
import { confirmUnmounted, makeFolderAt, makeParentOf, mountPoint } from './mount-points.ts';
import type { CallOf, MountRoot, Placed, Plugin, Profile } from './plugin.ts';
import type { MethodName } from './protocol.ts';

export interface PluginAddress {
  name: string;
  socket: string;
  root: MountRoot | undefined;
}

/** A CSI plugin on a unix socket. */
export class GrpcPlugin implements Plugin {
  readonly name: string;
  readonly root: MountRoot | undefined;
  readonly #socket: string;
  #profile: Profile | undefined;

  constructor({ name, socket, root }: PluginAddress) {
    this.name = name;
    this.root = root;
    this.#socket = socket;
  }

  /** Only the probe is repeated, since a plugin may well ask its cloud in order to answer the rest. */
  async profile(signal: AbortSignal): Promise<Profile> {
    const known = this.#profile;
    this.#profile = undefined;
    // A plugin makes its socket anew each time that it starts.
    const run = await stat(this.#socket).then(
      ({ ino, ctimeMs }) => `${ino}/${ctimeMs}`,
      () => '',
    );
    if (!(await this.#ask(Readiness, 'Identity/Probe', {}, signal))) throw new Error('it says that it is not ready');
    this.#profile = known?.run === run ? known : { run, ...(await this.#interview(signal)) };
    return this.#profile;
  }

  async stage(volume: AssignedVolume & Placed, signal: AbortSignal): Promise<void> {
    const staged = mountPoint('staged', volume);
    await makeFolderAt(staged);
    await this.#call('Node/NodeStageVolume', { ...nodeMessage(volume), stagingTargetPath: staged.inPlugin }, signal);
  }

  async publish(volume: AssignedVolume & Placed, isStaged: boolean, signal: AbortSignal): Promise<string> {
    const published = mountPoint('published', volume);
    await makeParentOf(published);
    const request = {
      ...nodeMessage(volume),
      stagingTargetPath: isStaged ? mountPoint('staged', volume).inPlugin : undefined,
      targetPath: published.inPlugin,
      readonly: volume.readOnly,
    };
    await this.#call('Node/NodePublishVolume', request, signal);
    return published.onHost;
  }

  /** A volume that the plugin does not know is let go of, so long as nothing is mounted. */
  async unpublish(volume: Placed, signal: AbortSignal): Promise<void> {
    const published = mountPoint('published', volume);
    const request = { volumeId: volume.volumeId, targetPath: published.inPlugin };
    await this.#call('Node/NodeUnpublishVolume', request, signal).catch(tolerate('NOT_FOUND'));
    await confirmUnmounted(published);
  }

  async unstage(volume: Placed, signal: AbortSignal): Promise<void> {
    const staged = mountPoint('staged', volume);
    const request = { volumeId: volume.volumeId, stagingTargetPath: staged.inPlugin };
    await this.#call('Node/NodeUnstageVolume', request, signal).catch(tolerate('NOT_FOUND'));
    await confirmUnmounted(staged);
  }

  async create(call: CallOf<'create'>, signal: AbortSignal): Promise<CreatedVolume> {
    return (await this.#ask(Created, 'Controller/CreateVolume', createMessage(call), signal)).volume;
  }

  async delete({ volumeId, secrets }: CallOf<'delete'>, signal: AbortSignal): Promise<void> {
    await this.#call('Controller/DeleteVolume', { volumeId, secrets }, signal).catch(tolerate('NOT_FOUND'));
  }

  async attach(call: CallOf<'publish'>, signal: AbortSignal): Promise<Record<string, string>> {
    const { volumeId, nodeId, secrets, volumeContext, capability, readOnly } = call;
    const volumeCapability = capabilityMessage(capability);
    const request = { volumeId, nodeId, secrets, volumeContext, volumeCapability, readonly: readOnly };
    return (await this.#ask(Attached, 'Controller/ControllerPublishVolume', request, signal)).publishContext;
  }

  /** Here NOT_FOUND is a failure: by it a plugin says that the volume may still be attached. */
  async detach({ volumeId, nodeId, secrets }: CallOf<'unpublish'>, signal: AbortSignal): Promise<void> {
    await this.#call('Controller/ControllerUnpublishVolume', { volumeId, nodeId, secrets }, signal);
  }

  /** A plugin may be shipped in two halves, each of which lacks the other's service whatever it declares. */
  async #interview(signal: AbortSignal): Promise<Omit<Profile, 'run'>> {
    const ask = <T>(schema: z.ZodType<T>, name: MethodName): Promise<T | undefined> =>
      this.#ask(schema, name, {}, signal).catch(tolerate('UNIMPLEMENTED'));
    const services = await this.#ask(Capabilities, 'Identity/GetPluginCapabilities', {}, signal);
    const controller = services.has('CONTROLLER_SERVICE')
      ? await ask(Capabilities, 'Controller/ControllerGetCapabilities')
      : undefined;
    const info = await ask(NodeInfo, 'Node/NodeGetInfo');
    const node = await ask(Capabilities, 'Node/NodeGetCapabilities');
    if (!controller && !info) throw new Error('it has neither a node service nor a controller service');
    return {
      isNodeHalf: services.has('CONTROLLER_SERVICE') && !controller,
      hasTopology: services.has('VOLUME_ACCESSIBILITY_CONSTRAINTS'),
      controller: controller && {
        creates: controller.has('CREATE_DELETE_VOLUME'),
        attaches: controller.has('PUBLISH_UNPUBLISH_VOLUME'),
        attachesReadOnly: controller.has('PUBLISH_READONLY'),
      },
      node: info && { ...info, stages: node?.has('STAGE_UNSTAGE_VOLUME') ?? false },
    };
  }

  async #ask<T>(schema: z.ZodType<T>, name: MethodName, request: object, signal: AbortSignal): Promise<T> {
    const { data, error } = schema.safeParse(await this.#call(name, request, signal));
    if (error === undefined) return data;
    throw new Error(`its reply to ${name} has no valid ${error.issues[0]?.path.join('.')}`);
  }

  #call(name: MethodName, request: object, signal: AbortSignal): Promise<unknown> {
    return callPlugin(this.#socket, name, request, signal);
  }
}

function nodeMessage({ volumeId, publishContext, volumeContext, secrets, capability }: AssignedVolume): object {
  return { volumeId, publishContext, volumeContext, secrets, volumeCapability: capabilityMessage(capability) };
}
