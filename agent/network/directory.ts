import type { Position } from '../../core/protocol/agent.ts';
import { earliest } from '../../core/util/collections.ts';
import type { ControlPlane } from '../control-plane/client.ts';
import { Reconciler } from '../runtime/reconciler.ts';
import type { Scope } from '../runtime/scope.ts';
import type { DirectoryRecord } from './records.ts';

/** What concerns every node: the networks that all must carry, and the keys. */
export class Directory {
  record: DirectoryRecord | undefined;
  readonly #scope: Scope;
  readonly #fetching: Reconciler;

  constructor(scope: Scope, controlPlane: Pick<ControlPlane, 'networkDirectory'>, changed: () => void) {
    this.#scope = scope;
    this.#fetching = new Reconciler(scope, 'fetch the list of networks', async () => {
      const directory = await controlPlane.networkDirectory();
      this.record = { ...directory, clockOffsetMs: Math.round(directory.now - scope.clock.now()) };
      changed();
    });
  }

  get common(): string[] {
    return this.record?.common ?? [];
  }

  get presharedKey(): string | undefined {
    const keys = this.record?.keys ?? [];
    return (keys.findLast(({ notBefore }) => notBefore <= this.#now) ?? keys[0])?.secret;
  }

  get msUntilNextKey(): number | undefined {
    const delays = (this.record?.keys ?? []).map(({ notBefore }) => notBefore - this.#now);
    return earliest(delays.filter((delay) => delay > 0));
  }

  /** Fetches it, unless it is known to have reached this position. */
  refresh(position?: Position): void {
    const { record } = this;
    if (position !== undefined && record?.epoch === position.epoch && record.version >= position.version) return;
    void this.#fetching.run();
  }

  get #now(): number {
    return this.#scope.clock.now() + (this.record?.clockOffsetMs ?? 0);
  }
}
