import type { DriverOptions } from '../../core/driver/options.ts';
import { BadOption, readOptions } from '../../core/driver/read-options.ts';
import type { ContainerSpec } from '../../core/engine/container-spec.ts';
import type { AssignedTask, TaskSpec, TaskStatus } from '../../core/protocol/agent.ts';

/** A task's place on one overlay network. */
export interface Attachment {
  /** As the node's engine knows it. */
  network: string;
  address: string;
  mac: string;
  /** The DNS server for the network's names, if it has any. */
  resolver: string | undefined;
  isInternal?: boolean;
  /** The `DriverOpts` that ask something of the engine. */
  options?: Record<string, string>;
}

/** The part of a task that never changes. */
export interface Task extends Pick<AssignedTask, 'id' | 'slot' | 'genericResources' | 'volumes'> {
  nodeId: string;
  spec: TaskSpec;
  /** Added for the creation of its container, once the task has its addresses. */
  attachments?: Attachment[];
}

/** What a step saw of the task's container. */
export type Observation = Pick<
  TaskStatus,
  'container' | 'ports' | 'addresses' | 'nodeAddress' | 'oomKilled' | 'healthOutput'
>;

/** Ends the task. Any other error from a controller is taken to be passing, and the step is tried again. */
export class TaskFailure extends Error {
  readonly observation: Observation;

  constructor(message: string, observation: Observation = {}) {
    super(message);
    this.observation = observation;
  }
}

export function containerSpecOf({ spec: { template } }: Task): ContainerSpec {
  const runtime = template.Runtime || 'container';
  if (runtime !== 'container') throw new TaskFailure(`unsupported runtime type: ${JSON.stringify(runtime)}`);
  if (template.ContainerSpec === undefined) throw new TaskFailure('the task has no container spec');
  return template.ContainerSpec;
}

export function containerNameOf(task: Task): string {
  return `${task.spec.serviceName}.${task.slot || task.nodeId}.${task.id}`;
}

/** The task's `starling.docker.*` labels. One that this agent cannot read rejects the task. */
export function optionsOf(task: Task): DriverOptions {
  try {
    return readOptions(containerSpecOf(task));
  } catch (error) {
    throw error instanceof BadOption ? new TaskFailure(error.message) : error;
  }
}
