import pLimit from 'p-limit';
import { PROTOCOL_VERSION } from '../../core/protocol/agent.ts';
import { type Content, PULSE_MS } from '../../core/protocol/requests.ts';
import { backoff, sleep } from '../../core/util/clock.ts';
import { randomId } from '../../core/util/ids.ts';
import { messageOf } from '../../core/util/log.ts';
import type { Key } from '../store/table.ts';
import type { RequestsContext } from './context.ts';
import { storePacked, unpack } from './packing.ts';
import { chunkKey, inboxChunks, presenceKey, requestKey, type StoredChunk } from './records.ts';
import { refusalOf } from './refusal.ts';

const PRESENCE_MS = 30_000;
const RENEW_MS = 10_000;
const SILENCE_MS = 3 * PULSE_MS;
const FIRST_POLL_MS = 50;
const LONGEST_POLL_MS = 1_000;
const CHUNKS_PER_READ = 16;
const PARALLEL_CALLS = 16;
/** A nudge does not say whose chunk has come, so it would set every waiter reading. */
const MOST_NUDGED = 8;

/** The next part of a node's reply. Each request's last answer has `end`, or else `isSilent`. */
export interface Answer extends Content {
  requestId: string;
  nodeId: string;
  /** The node has been given up on. It may or may not have done what was asked. */
  isSilent?: true;
}

interface Awaited {
  nodeId: string;
  nextNumber: number;
  heardAt: number;
  /** Until the node is seen to have accepted the request. */
  acceptBy?: number;
  calledAt: number;
}

/**
 * Asks things of nodes and gathers their replies, which any process may have taken in. Nodes work on its requests only
 * until the deadline, and only while it renews its presence, so they stop soon after this process does.
 */
export class Inbox {
  readonly #context: RequestsContext;
  readonly #id: string;
  readonly #deadline: number;
  readonly #awaited = new Map<string, Awaited>();
  /** The answers to requests that were never sent. */
  readonly #refusals: Answer[] = [];
  readonly #closing = new AbortController();
  readonly #limit = pLimit(PARALLEL_CALLS);
  #renewing: Promise<void> | undefined;
  #nudge = new AbortController();
  #emptyPolls = 0;
  #waiters = 0;

  private constructor(context: RequestsContext, deadline: number) {
    this.#context = context;
    this.#id = randomId(context.random);
    this.#deadline = deadline;
  }

  /** The caller must close it. */
  static async open(context: RequestsContext, deadline: number): Promise<Inbox> {
    const inbox = new Inbox(context, deadline);
    await inbox.#renew();
    inbox.#renewing = inbox.#keepRenewing();
    context.nudges.set(inbox.#id, () => inbox.#nudge.abort());
    return inbox;
  }

  /** Whether every request has had its last answer. */
  get isSettled(): boolean {
    return this.#awaited.size + this.#refusals.length === 0;
  }

  /**
   * Gives the request's ID. The node runs it at most once. A type that it has not advertised is refused at once. A caller
   * who will ask again anyway can give up early on a node that does not accept it.
   */
  ask(nodeId: string, type: string, params: unknown, acceptWithinMs?: number): Promise<string> {
    const { auxiliary, clock, random } = this.#context;
    return this.#limit(async () => {
      const id = randomId(random);
      const error = await refusalOf(this.#context, nodeId, type);
      if (error !== undefined) {
        this.#refusals.push({ requestId: id, nodeId, items: [], end: { error } });
        return id;
      }
      const request = { nodeId, type, inboxId: this.#id, deadline: this.#deadline };
      const awaited: Awaited = { nodeId, nextNumber: 0, heardAt: clock.now(), calledAt: clock.now() };
      this.#awaited.set(id, awaited);
      await storePacked(this.#context, id, params, (sealedParams) =>
        auxiliary.write((commit) => commit.overwrite(requestKey(id), { ...request, sealedParams }, this.#deadline)),
      );
      await this.#call(id, awaited);
      awaited.acceptBy = acceptWithinMs && clock.now() + acceptWithinMs;
      return id;
    });
  }

  /** What has arrived, in order for each request. A chunk makes room for another only once it has been taken. */
  async *collect(): AsyncGenerator<Answer> {
    const { auxiliary, clock } = this.#context;
    yield* this.#refusals.splice(0);
    const began = clock.now();
    this.#nudge = new AbortController();
    this.#emptyPolls++;
    let after: string | undefined;
    do {
      const page = await auxiliary.list(inboxChunks(this.#id), { after, limit: CHUNKS_PER_READ });
      const spent: Key[] = [];
      for (const { ref, value: chunk } of page) {
        const awaited = this.#awaited.get(chunk.requestId);
        // A query is no snapshot, so it may show a chunk without the one before.
        if (awaited && chunk.number > awaited.nextNumber) continue;
        if (awaited?.nextNumber === chunk.number) yield await this.#take(chunk, awaited);
        spent.push(ref);
      }
      await this.#delete(spent);
      for (const { value: chunk } of page) {
        // The node was kept waiting until now, so its silence counts from here.
        const awaited = this.#awaited.get(chunk.requestId);
        if (awaited && chunk.number < awaited.nextNumber) awaited.heardAt = clock.now();
      }
      after = page[CHUNKS_PER_READ - 1]?.ref.sk;
    } while (after !== undefined);
    for (const [requestId, awaited] of this.#awaited) {
      const silence = await this.#chase(requestId, awaited, began);
      if (silence) yield silence;
    }
  }

  /** In place of `collect`, for a reader that takes each reply at a pace of its own. The others' nodes wait meanwhile. */
  async *replyTo(requestId: string, signal: AbortSignal): AsyncGenerator<Answer> {
    const { auxiliary, clock } = this.#context;
    yield* this.#refusals.filter((refusal) => refusal.requestId === requestId);
    for (let polls = 0; !signal.aborted && !this.#closing.signal.aborted; ) {
      const awaited = this.#awaited.get(requestId);
      if (!awaited) return;
      if (this.#nudge.signal.aborted) this.#nudge = new AbortController();
      const [nudged, readAt] = [this.#nudge.signal, clock.now()];
      const chunk = await this.#limit(() => auxiliary.get(chunkKey(this.#id, requestId, awaited.nextNumber)));
      if (chunk) {
        const answer = await this.#take(chunk.value, awaited);
        await this.#delete([chunk.ref]);
        awaited.heardAt = clock.now();
        polls = 0;
        yield answer;
      } else {
        const silence = await this.#chase(requestId, awaited, readAt);
        if (silence) return yield silence;
        const wake = this.#waiters++ < MOST_NUDGED ? nudged : undefined;
        await sleep(clock, backoff(polls++, FIRST_POLL_MS, LONGEST_POLL_MS), wake);
        this.#waiters--;
      }
    }
  }

  /** Waits until it is worth collecting again. */
  pause(): Promise<void> {
    return sleep(this.#context.clock, backoff(this.#emptyPolls, FIRST_POLL_MS, LONGEST_POLL_MS), this.#nudge.signal);
  }

  async close(): Promise<void> {
    const { auxiliary, log, nudges } = this.#context;
    nudges.delete(this.#id);
    this.#closing.abort();
    await this.#renewing;
    try {
      await this.#delete([presenceKey(this.#id), ...[...this.#awaited.keys()].map(requestKey)]);
      for (;;) {
        const page = await auxiliary.list(inboxChunks(this.#id), { limit: CHUNKS_PER_READ });
        if (page.length === 0) return;
        await this.#delete(page.map(({ ref }) => ref));
      }
    } catch (error) {
      log.warn({ reason: messageOf(error) }, 'could not clear an inbox; what is left will expire');
    }
  }

  async #take({ requestId, packed }: StoredChunk, awaited: Awaited): Promise<Answer> {
    const content = await unpack<Content>(this.#context, requestId, packed);
    awaited.nextNumber++;
    if (content.items.length > 0) this.#emptyPolls = 0;
    if (content.end) await this.#withdraw(requestId);
    return { ...content, requestId, nodeId: awaited.nodeId };
  }

  /** Judges by when the table was read, so that the reader's own slowness is not held against a node. */
  async #chase(requestId: string, awaited: Awaited, readAt: number): Promise<Answer | undefined> {
    if (readAt - awaited.heardAt >= SILENCE_MS || (await this.#isLateToAccept(requestId, awaited, readAt))) {
      await this.#withdraw(requestId);
      return { requestId, nodeId: awaited.nodeId, items: [], isSilent: true };
    }
    // A queue may lose a message.
    if (awaited.nextNumber === 0 && readAt - awaited.calledAt > PULSE_MS) await this.#call(requestId, awaited);
    return undefined;
  }

  async #isLateToAccept(requestId: string, awaited: Awaited, readAt: number): Promise<boolean> {
    if (awaited.acceptBy === undefined || readAt < awaited.acceptBy) return false;
    awaited.acceptBy = undefined;
    return (await this.#context.auxiliary.get(requestKey(requestId)))?.value.attempt === undefined;
  }

  async #call(id: string, awaited: Awaited): Promise<void> {
    const { queues, clock } = this.#context;
    awaited.calledAt = clock.now();
    await queues.send(awaited.nodeId, { protocol: PROTOCOL_VERSION, kind: 'request', id });
  }

  async #withdraw(requestId: string): Promise<void> {
    await this.#delete([requestKey(requestId)]);
    this.#awaited.delete(requestId);
  }

  /** One by one, as a transaction costs double. */
  async #delete(keys: Key[]): Promise<void> {
    await this.#limit.map(keys, (key) => this.#context.auxiliary.write((commit) => commit.clear(key)));
  }

  async #renew(): Promise<void> {
    const { auxiliary, clock } = this.#context;
    const until = Math.min(clock.now() + PRESENCE_MS, this.#deadline);
    await auxiliary.write((commit) => commit.overwrite(presenceKey(this.#id), until, until));
  }

  /** Apart from collecting, because a reader that is slow has not gone. */
  async #keepRenewing(): Promise<void> {
    const { clock, log } = this.#context;
    const { signal } = this.#closing;
    for (;;) {
      await sleep(clock, RENEW_MS, signal);
      if (signal.aborted || clock.now() >= this.#deadline) return;
      await this.#renew().catch((error) =>
        log.warn({ reason: messageOf(error) }, "could not renew an inbox's presence"),
      );
    }
  }
}
