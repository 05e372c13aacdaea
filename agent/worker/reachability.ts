import { NODE_REMOVED } from '../../core/protocol/agent.ts';
import type { Clock } from '../../core/util/clock.ts';
import { type ControlPlane, Refusal } from '../control-plane/client.ts';

/** Leaves room for a cold function. */
const TIMEOUT_MS = 3_000;
/** So that many waiting tasks do not hammer a control plane that is in trouble. */
const FAILURE_STANDS_MS = 500;

/** Asks whether the control plane would take a report now. The last heartbeat cannot say: the link may have gone since. */
export class Reachability {
  readonly #clock: Clock;
  readonly #controlPlane: ControlPlane;
  #answer: Promise<boolean> | undefined;

  constructor(clock: Clock, controlPlane: ControlPlane) {
    this.#clock = clock;
    this.#controlPlane = controlPlane;
  }

  check(): Promise<boolean> {
    this.#answer ??= this.#ask().then((isReachable) => {
      const forget = (): void => {
        this.#answer = undefined;
      };
      if (isReachable) forget();
      else this.#clock.after(FAILURE_STANDS_MS, forget);
      return isReachable;
    });
    return this.#answer;
  }

  /** An empty report writes nothing. A server that does not know the node is as good as away. */
  #ask(): Promise<boolean> {
    return this.#controlPlane.report({ statuses: [] }, TIMEOUT_MS).then(
      () => true,
      (error) => error instanceof Refusal && error.code === NODE_REMOVED,
    );
  }
}
