import { MAX_STATUSES_PER_REPORT, type TaskStatus } from '../../core/protocol/agent.ts';
import { shifted } from '../../core/protocol/restart-policy.ts';
import type { ControlPlane } from '../control-plane/client.ts';
import { Reconciler } from '../runtime/reconciler.ts';
import type { Scope } from '../runtime/scope.ts';
import type { StatusListener } from './worker.ts';

/** Each status sent is a paid write, and a passing state is usually superseded within this time. */
const HOLD_MS = 1_000;

interface Unsent {
  status: TaskStatus;
  isDue: boolean;
  cancelHold?: () => void;
}

/** Sends the latest status of each task, one report at a time. */
export class StatusReporter implements StatusListener {
  readonly #scope: Scope;
  readonly #controlPlane: ControlPlane;
  readonly #unsent = new Map<string, Unsent>();
  readonly #sending: Reconciler;

  constructor(scope: Scope, controlPlane: ControlPlane) {
    this.#scope = scope;
    this.#controlPlane = controlPlane;
    this.#sending = new Reconciler(scope, 'report statuses', () => this.#send());
    scope.signal.addEventListener('abort', () => {
      for (const taskId of this.#unsent.keys()) this.forget(taskId);
    });
  }

  report(taskId: string, status: TaskStatus, isUrgent: boolean): void {
    if (this.#scope.signal.aborted) return;
    this.forget(taskId);
    const entry: Unsent = { status, isDue: false };
    this.#unsent.set(taskId, entry);
    const release = (): void => {
      entry.isDue = true;
      void this.#sending.run();
    };
    if (isUrgent) release();
    else entry.cancelHold = this.#scope.clock.after(HOLD_MS, release);
  }

  forget(taskId: string): void {
    this.#unsent.get(taskId)?.cancelHold?.();
    this.#unsent.delete(taskId);
  }

  async #send(): Promise<void> {
    for (let batch = this.#due(); batch.length > 0; batch = this.#due()) {
      const statuses = batch.map(([taskId, { status }]) => ({
        taskId,
        status: { ...status, restarts: shifted(status.restarts, -this.#scope.clock.now()) },
      }));
      const { refused } = await this.#controlPlane.report({ statuses });
      if (refused.length > 0) this.#scope.log.warn({ tasks: refused }, 'these tasks belong to another node');
      for (const [taskId, entry] of batch) {
        if (this.#unsent.get(taskId) === entry) this.#unsent.delete(taskId);
      }
    }
  }

  #due(): [string, Unsent][] {
    return [...this.#unsent].filter(([, { isDue }]) => isDue).slice(0, MAX_STATUSES_PER_REPORT);
  }
}
