import { concatBytes } from '../../util/bytes.ts';
import { type Clock, sleep } from '../../util/clock.ts';
import type { Exchange, ExchangeReply } from './messages.ts';
import { HEADER_BYTES } from './stream-protocol.ts';

/** How many frames of one end the relay holds. */
export const RELAY_WINDOW = 4;
/** In base64 this fits an item of the table. */
export const MAX_FRAME_BYTES = 192 * 1024;

const FIRST_POLL_MS = 20;
const LONGEST_POLL_MS = 500;
const RETRY_MS = 500;
/** The tunnel is over, or the caller's credential is. Any other failure may pass. */
const FINAL_STATUSES = [400, 401, 403, 404];

/** One call to the relay. A refusal is an error with a `status`. */
export type Relay = (exchange: Exchange) => Promise<ExchangeReply>;

/** Node and browsers each have their own. */
export interface Base64 {
  encode(bytes: Uint8Array): string;
  decode(text: string): Uint8Array;
}

/**
 * Carries an end's bytes in short calls, one at a time, so that no function waits for it. The longer it has been quiet,
 * the less often it asks. It takes all that is sent, since the stream above it sends only what it has credit for.
 */
export class RelayCaller {
  readonly #relay: Relay;
  readonly #clock: Clock;
  readonly #base64: Base64;
  #unsent: Uint8Array[] = [];
  #isEnding = false;
  #isStopped = false;
  #taken = 0;
  #news = new AbortController();

  constructor(relay: Relay, clock: Clock, base64: Base64) {
    this.#relay = relay;
    this.#clock = clock;
    this.#base64 = base64;
  }

  send(bytes: Uint8Array): void {
    this.#unsent.push(bytes);
    this.#news.abort();
  }

  /** Leaves once all has been sent. */
  end(): void {
    this.#isEnding = true;
    this.#news.abort();
  }

  /** Leaves at once. */
  stop(): void {
    this.#isStopped = true;
    this.#news.abort();
  }

  /** Resolves after the last call, and rejects on a refusal. */
  async run(onFrame: (bytes: Uint8Array) => void): Promise<void> {
    const clock = this.#clock;
    let [sent, delivered, busyAt] = [0, 0, clock.now()];
    const canSend = (): boolean => this.#unsent.length > 0 && sent - delivered < RELAY_WINDOW;
    const isDone = (): boolean => this.#isStopped || (this.#isEnding && this.#unsent.length === 0);
    // What is written at once shares the first call.
    await sleep(clock, 0);
    while (!isDone()) {
      const bytes = canSend() ? this.#nextFrame() : undefined;
      const reply = await this.#insist(bytes && { number: sent++, data: this.#base64.encode(bytes) });
      if (!reply) break;
      delivered = reply.taken;
      const arrived = reply.frames.map((frame) => this.#base64.decode(frame));
      this.#taken += arrived.length;
      for (const frame of arrived) onFrame(frame);
      if (reply.isOver) break;
      // A pulse is no sign of more to come.
      if ([bytes, ...arrived].some((frame) => frame && frame.length > HEADER_BYTES)) busyAt = clock.now();
      if (canSend() || isDone()) continue;
      this.#news = new AbortController();
      await sleep(clock, Math.min(LONGEST_POLL_MS, Math.max(FIRST_POLL_MS, clock.now() - busyAt)), this.#news.signal);
    }
    // If this is lost, the other end misses the pulses, and what is stored expires.
    await this.#relay({ taken: this.#taken, isLast: true }).catch(() => undefined);
  }

  #nextFrame(): Uint8Array {
    const all = concatBytes(this.#unsent);
    this.#unsent = all.length > MAX_FRAME_BYTES ? [all.subarray(MAX_FRAME_BYTES)] : [];
    return all.subarray(0, MAX_FRAME_BYTES);
  }

  /** Undefined if it was stopped first. */
  async #insist(frame: Exchange['frame']): Promise<ExchangeReply | undefined> {
    while (!this.#isStopped) {
      try {
        return await this.#relay({ taken: this.#taken, frame });
      } catch (error) {
        if (error instanceof Error && 'status' in error && FINAL_STATUSES.includes(Number(error.status))) throw error;
        await sleep(this.#clock, RETRY_MS);
      }
    }
    return undefined;
  }
}
