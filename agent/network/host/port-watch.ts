import type { TakenPort } from '../../../core/engine/node.ts';
import type { IngressPort } from '../../../core/protocol/networks.ts';
import { sameJson } from '../../../core/util/collections.ts';
import { messageOf } from '../../../core/util/log.ts';
import { Reconciler } from '../../runtime/reconciler.ts';
import type { Scope } from '../../runtime/scope.ts';
import { clashing, type HeldPort, Listeners, LOOK_EVERY_MS, worthReporting } from './listeners.ts';

/**
 * Follows which published ports the host's own programs have. The agent binds none of them, so a program can always
 * have its port back.
 */
export class PortWatch {
  onClashChange = (): void => {};
  readonly #scope: Omit<Scope, 'signal'>;
  readonly #listeners: Listeners;
  #published: IngressPort[] = [];
  #clashes: HeldPort[] = [];

  constructor(scope: Omit<Scope, 'signal'>) {
    this.#scope = scope;
    this.#listeners = new Listeners(scope.clock);
  }

  /** Follows these ports from now on, and gives those of them that are taken. */
  async publish(ports: IngressPort[]): Promise<HeldPort[]> {
    this.#published = ports;
    const clashes = await this.#findClashes();
    if (sameJson(clashes, this.#clashes)) return clashes;
    this.#clashes = clashes;
    if (clashes.length > 0)
      this.#scope.log.warn({ ports: clashes }, 'other programs on this host keep published ports');
    this.onClashChange();
    return clashes;
  }

  /** Calls back while what `publish` last gave is out of date. */
  watch(listener: () => void, signal: AbortSignal): void {
    const { clock, random, log } = this.#scope;
    const looking: Reconciler = new Reconciler({ clock, random, log, signal }, "list the host's ports", async () => {
      if (!sameJson(await this.#findClashes(), this.#clashes)) listener();
      looking.runAfter(LOOK_EVERY_MS);
    });
    void looking.run();
  }

  /** It never fails, as a node that cannot describe itself is taken to have lost its engine. */
  async report(): Promise<TakenPort[]> {
    const taken = await this.#listeners.look().catch((error) => {
      this.#scope.log.warn({ reason: messageOf(error) }, "cannot list the host's ports");
      return this.#clashes;
    });
    return worthReporting(taken, this.#published);
  }

  async #findClashes(): Promise<HeldPort[]> {
    return this.#published.length === 0 ? [] : clashing(await this.#listeners.look(), this.#published);
  }
}
