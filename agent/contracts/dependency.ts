import type { Mount } from '../../core/engine/container-spec.ts';
import type { Attachment, Observation, Task } from './task.ts';

export interface Device {
  PathOnHost: string;
  PathInContainer: string;
  CgroupPermissions: string;
}

/** What a dependency adds to the container. Lists are appended to the spec's own, and `hostConfig` overrides. */
export interface Contribution {
  env?: string[];
  labels?: Record<string, string>;
  mounts?: Mount[];
  devices?: Device[];
  attachments?: Attachment[];
  /** Paths on the host to bind in place of those that the spec names. */
  bindSources?: Record<string, string>;
  /** A folder of the task's own that holds the sources of `mounts`, and that SELinux must let it read. */
  privateFolder?: string;
  hostConfig?: Record<string, unknown>;
  /** Better words for the engine's refusal to create the container, if this contribution is the cause. */
  explain?(refusal: string): string | undefined;
}

/**
 * A kind of thing that must be on the node before a task's container is created: its networks, image, secrets or
 * volumes. Any step may be repeated. It throws `TaskFailure` to end the task, and any other error to be tried again.
 */
export interface Dependency {
  /** The task is the node's. It may have a container already, from an earlier agent. */
  adopt?(task: Task): void;
  prepare?(task: Task, signal: AbortSignal): Promise<Contribution>;
  /** Just before the start of a container, which an earlier agent may have created. Gives its networks, if any. */
  confirm?(task: Task, signal: AbortSignal): Promise<Pick<Contribution, 'attachments'>>;
  /** Before a container that has ended, perhaps in a reboot, runs again. The control plane is away. */
  restore?(task: Task, signal: AbortSignal): Promise<void>;
  /** What the status of a task that is prepared should show. */
  observe?(task: Task): Observation;
  /** For a task that runs. Rejects with `TaskFailure` if the task has lost what it was given. */
  hold?(task: Task): Promise<never> | undefined;
  /** Why the dependency has stopped the task's container, if it has. The task then fails, whatever its exit code. */
  faultOf?(task: Task): string | undefined;
  /** Before the container is stopped. */
  drain?(task: Task, signal: AbortSignal): Promise<void>;
  /** Also called for a task that was never prepared, or was by an earlier agent. */
  release?(task: Task): Promise<void>;
  /** Whether `release` waits for the container to be removed, and not only stopped. */
  readonly isHeldUntilRemoved?: boolean;
  /** Lets go of what the node holds for tasks that the agent has no record of. */
  releaseStrays?(nodeId: string, isKnown: (taskId: string) => boolean): Promise<void>;
}

/** All of one task's dependencies, in the steps whose moment only its controller knows. The worker does the rest. */
export interface TaskDependencies {
  /** Takes the task with its templates expanded. */
  prepare(task: Task, signal: AbortSignal): Promise<Contribution[]>;
  confirm(signal: AbortSignal): Promise<Contribution[]>;
  restore(signal: AbortSignal): Promise<void>;
  fault(): string | undefined;
}

export function attachmentsIn(contributions: Contribution[]): Attachment[] {
  return contributions.flatMap(({ attachments = [] }) => attachments);
}
