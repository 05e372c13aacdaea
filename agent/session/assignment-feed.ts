import { z } from 'zod';
import type { Position } from '../../core/protocol/agent.ts';
import { sleep } from '../../core/util/clock.ts';
import { parseJson } from '../control-plane/client.ts';
import { type ReceivedAssignments, ReceivedMessage } from '../control-plane/tolerant.ts';
import { Reconciler } from '../runtime/reconciler.ts';
import type { Scope } from '../runtime/scope.ts';
import type { Worker } from '../worker/worker.ts';

/** How long a message that a heartbeat has announced may take to arrive. */
const IN_FLIGHT_MS = 1_000;

const KNOWN_KINDS = new Set<string>(ReceivedMessage.options.map(({ shape }) => shape.kind.value));
const AnyKind = z.object({ kind: z.string() });

function readMessage(body: string): ReceivedMessage | 'unknown' | 'unreadable' {
  const json = parseJson(body);
  const kind = AnyKind.safeParse(json).data?.kind;
  if (kind !== undefined && !KNOWN_KINDS.has(kind)) return 'unknown';
  return ReceivedMessage.safeParse(json).data ?? 'unreadable';
}

function hasReached(position: Position | undefined, other: Position): boolean {
  return position?.epoch === other.epoch && position.version >= other.version;
}

/** Keeps the worker at the head of the node's chain of assignments, however messages are lost, late or repeated. */
export class AssignmentFeed {
  readonly #scope: Scope;
  readonly #worker: Pick<Worker, 'assign' | 'update'>;
  readonly #fetching: Reconciler;
  #position: Position | undefined;
  /** While the complete set is on its way: the messages that may fit once it is here. */
  #early: ReceivedMessage[] | undefined;

  constructor(scope: Scope, worker: Pick<Worker, 'assign' | 'update'>, fetch: () => Promise<ReceivedAssignments>) {
    this.#scope = scope;
    this.#worker = worker;
    this.#fetching = new Reconciler(scope, 'fetch the assignments', () => this.#catchUp(fetch));
  }

  get position(): Position | undefined {
    return this.#position;
  }

  async resync(): Promise<void> {
    await this.#fetching.run();
  }

  receive(body: string): void {
    const message = readMessage(body);
    if (message === 'unknown') return;
    if (message === 'unreadable') {
      this.#scope.log.warn({}, 'a message could not be read; fetching the complete assignments');
      void this.resync();
    } else {
      this.#apply(message);
    }
  }

  /** Checks the head that a heartbeat named. `before` is where the feed stood when that heartbeat was sent. */
  async compare(head: Position, before: Position | undefined): Promise<void> {
    // A reply may be overtaken by messages, but one that is behind even `before` means the control plane went back.
    if (before !== undefined && !hasReached(head, before)) return this.resync();
    if (hasReached(this.#position, head)) return;
    await sleep(this.#scope.clock, IN_FLIGHT_MS, this.#scope.signal);
    await this.#fetching.idle();
    if (!hasReached(this.#position, head)) await this.resync();
  }

  #apply(message: ReceivedMessage): void {
    const { epoch, version } = message;
    if (hasReached(this.#position, message)) return;
    if (message.kind === 'incremental' && hasReached(this.#position, { epoch, version: message.appliesTo })) {
      this.#position = { epoch, version };
      this.#worker.update(message);
    } else if (this.#early !== undefined) {
      this.#early.push(message);
    } else {
      void this.resync();
    }
  }

  async #catchUp(fetch: () => Promise<ReceivedAssignments>): Promise<void> {
    const before = this.#position;
    const early: ReceivedMessage[] = [];
    this.#early = early;
    try {
      const complete = await fetch();
      const wasOvertaken = this.#position !== before && hasReached(this.#position, complete);
      if (!wasOvertaken) {
        this.#position = { epoch: complete.epoch, version: complete.version };
        this.#worker.assign(complete);
      }
    } finally {
      this.#early = undefined;
    }
    for (const message of early) this.#apply(message);
  }
}
