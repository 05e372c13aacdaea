import { z } from 'zod';
import { sleep } from '../../core/util/clock.ts';
import { jsonLines } from '../../platform/json-lines.ts';
import { retryDelay } from '../../platform/retry.ts';
import { logFailure, type Scope } from '../runtime/scope.ts';
import type { Engine } from './engine.ts';
import { TASK_ID_LABEL } from './labels.ts';

const FILTERS = { type: ['container'], event: ['die', 'health_status', 'destroy'], label: [TASK_ID_LABEL] };
const LONGEST_RETRY_MS = 2_000;

const Event = z.object({ Actor: z.object({ Attributes: z.object({ [TASK_ID_LABEL]: z.string() }) }) });

/** One stream of the engine's events for all tasks. An event only says "look again", so repeats are harmless. */
export class EngineEvents {
  readonly #scope: Scope;
  readonly #engine: Engine;
  readonly #listeners = new Map<string, () => void>();
  #onConnectionChange = (): void => {};
  #following: Promise<void> | undefined;

  constructor(scope: Scope, engine: Engine) {
    this.#scope = scope;
    this.#engine = engine;
  }

  /** Calls back whenever the task's container may have changed, until the returned function is called. */
  watch(taskId: string, listener: () => void): () => void {
    this.#listeners.set(taskId, listener);
    this.#follow();
    return () => this.#listeners.delete(taskId);
  }

  /** Calls back when the stream opens, and when it breaks, as it does at once when the engine stops. */
  watchConnection(listener: () => void): void {
    this.#onConnectionChange = listener;
    this.#follow();
  }

  #follow(): void {
    this.#following ??= followEvents(
      this.#scope,
      this.#engine,
      FILTERS,
      (event) => this.#tell(event),
      () => this.#onConnectionChange(),
    );
  }

  #tell(event: unknown): void {
    if (event === undefined) for (const listener of this.#listeners.values()) listener();
    const taskId = Event.safeParse(event).data?.Actor.Attributes[TASK_ID_LABEL];
    if (taskId !== undefined) this.#listeners.get(taskId)?.();
  }
}

/** Runs until the scope ends. It calls back with no event each time that it connects, as any may have been missed. */
export async function followEvents(
  { clock, log, random, signal }: Scope,
  engine: Engine,
  filters: object,
  listener: (event?: unknown) => void,
  onConnectionChange = (): void => {},
): Promise<void> {
  for (let failures = 0; !signal.aborted; failures++) {
    try {
      // The engine answers a moment before it subscribes us. `since` has it replay what fell in between.
      const stream = await engine.call((docker) =>
        docker.getEvents({ filters: JSON.stringify(filters), since: 1, abortSignal: signal }),
      );
      failures = 0;
      onConnectionChange();
      listener();
      for await (const line of jsonLines(stream)) listener(line);
    } catch (error) {
      if (!signal.aborted) logFailure(log, failures, error, "follow the engine's events");
    }
    engine.renegotiate();
    onConnectionChange();
    await sleep(clock, Math.min(LONGEST_RETRY_MS, retryDelay(failures, random)), signal);
  }
}
