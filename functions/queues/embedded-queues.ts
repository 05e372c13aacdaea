import type { QueueAccess, QueuedMessage } from '../../core/protocol/agent.ts';
import type { Clock } from '../../core/util/clock.ts';
import { digest, type Random, randomId } from '../../core/util/ids.ts';
import { ACCESS_MS, bodyOf, timerKey, waitFor } from './limits.ts';
import { type Delivery, NodeQueue, type Poll } from './node-queue.ts';
import type { Queues, Work } from './queues.ts';

/** An agent renews its access ahead of time, so it needs two at most. */
const GRANTS_PER_NODE = 4;

interface Mailbox {
  queue: NodeQueue;
  /** Oldest first. */
  grants: { tokenDigest: string; validUntil: number }[];
}

/** A name and no more: agents reach the queue at the address of the API. */
export function embeddedQueueUrl(nodeId: string): string {
  return `https://queues.starling.invalid/000000000000/${nodeId}.fifo`;
}

/** Queues in memory. Losing them is safe: an agent resyncs when it opens its queue, and a sweep renews the timers. */
export class EmbeddedQueues implements Queues {
  readonly #clock: Clock;
  readonly #random: Random;
  readonly #mailboxes = new Map<string, Mailbox>();
  readonly #timers = new Map<string, { dueAt: number; cancel(): void }>();
  readonly #listeners: ((work: Work) => void)[] = [];
  #stopped = false;

  constructor(clock: Clock, random: Random) {
    this.#clock = clock;
    this.#random = random;
  }

  async open(nodeId: string): Promise<QueueAccess> {
    const mailbox = this.#mailboxes.get(nodeId) ?? {
      queue: new NodeQueue(this.#clock, () => randomId(this.#random)),
      grants: [],
    };
    if (!this.#stopped) this.#mailboxes.set(nodeId, mailbox);
    const sessionToken = `${nodeId}.${randomId(this.#random, 50)}`;
    const grant = { tokenDigest: digest(sessionToken), validUntil: this.#clock.now() + ACCESS_MS };
    mailbox.grants = [...mailbox.grants, grant].slice(-GRANTS_PER_NODE);
    return {
      url: embeddedQueueUrl(nodeId),
      region: 'local',
      // The token is the credential. It travels over TLS, so a signature would add nothing.
      credentials: { accessKeyId: nodeId, secretAccessKey: 'unused', sessionToken },
      validForMs: ACCESS_MS,
    };
  }

  async close(nodeId: string): Promise<void> {
    this.#mailboxes.get(nodeId)?.queue.close();
    this.#mailboxes.delete(nodeId);
  }

  async send(nodeId: string, message: QueuedMessage): Promise<void> {
    const body = bodyOf(message);
    this.#mailboxes.get(nodeId)?.queue.add(body);
  }

  async wake(work: Work, delayMs: number): Promise<void> {
    const [key, waitMs] = [timerKey(work), waitFor(delayMs)];
    const [pending, dueAt] = [this.#timers.get(key), this.#clock.now() + waitMs];
    if (this.#stopped || (pending && pending.dueAt <= dueAt)) return;
    pending?.cancel();
    const cancel = this.#clock.after(waitMs, () => {
      this.#timers.delete(key);
      for (const listener of this.#listeners) listener(work);
    });
    this.#timers.set(key, { dueAt, cancel });
  }

  /** The listener is given work whose delay has passed, and must not throw. */
  onWake(listener: (work: Work) => void): void {
    this.#listeners.push(listener);
  }

  /** The node whose queue the token may read now, if any. */
  holderOf(sessionToken: string): string | undefined {
    const [nodeId = ''] = sessionToken.split('.', 1);
    const presented = digest(sessionToken);
    const grant = this.#mailboxes.get(nodeId)?.grants.find(({ tokenDigest }) => tokenDigest === presented);
    return grant && this.#clock.now() < grant.validUntil ? nodeId : undefined;
  }

  /** A long poll. It is undefined when the node has no queue, or loses it while waiting. */
  async receive(nodeId: string, poll: Poll): Promise<Delivery[] | undefined> {
    const mailbox = this.#mailboxes.get(nodeId);
    const deliveries = await mailbox?.queue.receive(poll);
    return this.#mailboxes.get(nodeId) === mailbox ? deliveries : undefined;
  }

  acknowledge(nodeId: string, receipts: string[]): void {
    this.#mailboxes.get(nodeId)?.queue.acknowledge(receipts);
  }

  /** Ends every timer and poll, for good. */
  stop(): void {
    this.#stopped = true;
    for (const { cancel } of this.#timers.values()) cancel();
    for (const { queue } of this.#mailboxes.values()) queue.close();
    this.#timers.clear();
    this.#mailboxes.clear();
  }
}
