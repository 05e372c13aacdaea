import { effectiveOptions } from '../../core/engine/endpoint-options.ts';
import type { Clock } from '../../core/util/clock.ts';
import type { Contribution, Dependency } from '../contracts/dependency.ts';
import { type Attachment, type Observation, type Task, TaskFailure } from '../contracts/task.ts';
import { engineNameOf, macOf } from './names.ts';
import type { Endpoint, Overlays } from './overlays.ts';
import { untilWithdrawn } from './withdrawal.ts';

const hasOverlays = ({ spec }: Task): boolean => !!spec.networks?.length;

/** Tasks join their overlays before they are created, and are withdrawn before they are stopped. */
export class NetworkDependency implements Dependency {
  readonly #overlays: Overlays;
  readonly #clock: Clock;
  /** The tasks that have run, and so may be in some node's view even when they are not in this one's. */
  readonly #serving = new Set<string>();

  constructor(overlays: Overlays, clock: Clock) {
    this.#overlays = overlays;
    this.#clock = clock;
  }

  adopt(task: Task): void {
    if (hasOverlays(task)) this.#overlays.track(task);
  }

  async prepare(task: Task, signal: AbortSignal): Promise<Contribution> {
    const endpoints = hasOverlays(task) ? await this.#overlays.attach(task, signal) : [];
    return { attachments: endpoints.map((endpoint) => attachmentOf(task, endpoint)) };
  }

  confirm(task: Task, signal: AbortSignal): Promise<Contribution> {
    return this.prepare(task, signal);
  }

  /** After a reboot, this waits for the host's devices, rules and DNS to be made again. */
  async restore(task: Task, signal: AbortSignal): Promise<void> {
    if (hasOverlays(task)) await Promise.race([this.prepare(task, signal), this.#leaseLost(task)]);
  }

  observe(task: Task): Observation {
    const endpoints = this.#overlays.endpointsOf(task);
    const addresses = endpoints.map(({ view, address }) => [view.id, view.subnet.replace(/^[^/]+/, address)]);
    return addresses.length === 0 ? {} : { addresses: Object.fromEntries(addresses) };
  }

  hold(task: Task): Promise<never> | undefined {
    if (!hasOverlays(task)) return undefined;
    this.#serving.add(task.id);
    this.#overlays.keep(task);
    return this.#leaseLost(task);
  }

  async drain(task: Task, signal: AbortSignal): Promise<void> {
    if (this.#serving.has(task.id) || this.#overlays.isListed(task)) {
      await untilWithdrawn(this.#overlays, this.#clock, task, signal);
    }
    this.#serving.delete(task.id);
  }

  async release(task: Task): Promise<void> {
    this.#overlays.detach(task.id);
  }

  async releaseStrays(_nodeId: string, isKnown: (taskId: string) => boolean): Promise<void> {
    this.#overlays.detachUnknown(isKnown);
  }

  async #leaseLost(task: Task): Promise<never> {
    await this.#overlays.track(task).opened;
    throw new TaskFailure("the task's address is no longer leased to this node");
  }
}

function attachmentOf({ spec }: Task, { view, address }: Endpoint): Attachment {
  const resolver = view.ingress ? undefined : view.lease.address;
  const options = effectiveOptions(spec.template.Networks?.find(({ Target }) => Target === view.id)?.DriverOpts);
  return { network: engineNameOf(view), address, mac: macOf(address), resolver, isInternal: view.internal, options };
}
