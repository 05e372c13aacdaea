import type { Topology } from '../../../core/engine/volume.ts';
import type { AssignedVolume, ControllerCall, CreatedVolume } from '../../../core/protocol/volumes.ts';

/** What a plugin says of itself. */
export interface Profile {
  /** Absent if it serves no node. */
  node?: { id: string; maxVolumes: number; topology?: Topology; stages: boolean };
  /** Absent if it has no controller service. */
  controller?: { creates: boolean; attaches: boolean; attachesReadOnly: boolean };
  /** It declares a controller service that this copy does not serve. */
  isNodeHalf: boolean;
  hasTopology: boolean;
  /** Differs after a restart. */
  run: string;
}

/** The folder under which a plugin mounts volumes. A plugin in a container has its own name for it. */
export interface MountRoot {
  onHost: string;
  inPlugin: string;
}

/** All that it takes to undo a publication. */
export interface Placed extends Pick<AssignedVolume, 'id' | 'volumeId'> {
  root: MountRoot;
}

export type CallOf<Method> = Extract<ControllerCall, { method: Method }>;

/** One CSI plugin on this node. Every call may be repeated. Order, capabilities and time limits are the caller's. */
export interface Plugin {
  readonly name: string;
  /** Absent if nothing that it mounts would reach the host. */
  readonly root: MountRoot | undefined;
  /** Rejects unless the plugin is ready. It is called every few seconds. */
  profile(signal: AbortSignal): Promise<Profile>;

  stage(volume: AssignedVolume & Placed, signal: AbortSignal): Promise<void>;
  /** Gives the path of the folder or the device, on the host. */
  publish(volume: AssignedVolume & Placed, isStaged: boolean, signal: AbortSignal): Promise<string>;
  unpublish(volume: Placed, signal: AbortSignal): Promise<void>;
  unstage(volume: Placed, signal: AbortSignal): Promise<void>;

  create(call: CallOf<'create'>, signal: AbortSignal): Promise<CreatedVolume>;
  delete(call: CallOf<'delete'>, signal: AbortSignal): Promise<void>;
  /** Gives the publish context. */
  attach(call: CallOf<'publish'>, signal: AbortSignal): Promise<Record<string, string>>;
  detach(call: CallOf<'unpublish'>, signal: AbortSignal): Promise<void>;
}

/** Calls back with all of the node's plugins whenever they change, until the signal aborts. */
export type WatchPlugins = (found: (plugins: Plugin[]) => void, signal: AbortSignal) => void;

/** The plugin turned the call down, and so is known to have done nothing. */
export class PluginRefusal extends Error {}

const LONGEST_ERROR = 800;
/** Hiding anything shorter would garble the message, and show by that what it was. */
const SHORTEST_SECRET = 4;

/** A plugin's message as anyone who can list volumes may see it. Some quote the request, secrets and all. */
export function fitToShow(message: string, secrets: Record<string, string>): string {
  return Object.values(secrets)
    .map((secret) => secret.trim())
    .filter(({ length }) => length >= SHORTEST_SECRET)
    .reduce((shown, secret) => shown.replaceAll(secret, '[secret]'), message)
    .slice(0, LONGEST_ERROR);
}
