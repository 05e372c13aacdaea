import { sleep } from '../../core/util/clock.ts';
import type { Task } from '../contracts/task.ts';
import { RESTART_MS, readListeners } from '../network/host/listeners.ts';
import type { Scope } from '../runtime/scope.ts';
import { fixedHostPorts } from './ports.ts';

/**
 * The engine fails a task whose host-mode port is taken, and its successors try again and again. One of them would find
 * the port free while its program restarts, and keep it for good. So a port that was taken must stay free for a while.
 */
export class HostModePorts {
  readonly #scope: Pick<Scope, 'clock' | 'log'>;
  readonly #wereTaken = new Set<string>();

  constructor(scope: Pick<Scope, 'clock' | 'log'>) {
    this.#scope = scope;
  }

  /** For the last moment before the task's container starts. */
  async settle({ spec }: Task, signal: AbortSignal): Promise<void> {
    const wanted = fixedHostPorts(spec.ports);
    if (wanted.length === 0) return;
    let taken = await this.#taken();
    if (wanted.some((port) => this.#wereTaken.has(port) && !taken.has(port))) {
      await sleep(this.#scope.clock, RESTART_MS, signal);
      signal.throwIfAborted();
      taken = await this.#taken();
    }
    for (const port of wanted) this.#wereTaken[taken.has(port) ? 'add' : 'delete'](port);
  }

  /** A node needs no `ss` for these tasks. */
  async #taken(): Promise<Set<string>> {
    const listeners = await readListeners().catch((err) => {
      this.#scope.log.debug({ err }, "cannot list the host's ports");
      return [];
    });
    return new Set(listeners.map(({ port, protocol }) => `${port}/${protocol}`));
  }
}
