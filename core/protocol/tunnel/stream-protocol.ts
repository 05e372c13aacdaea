import { concatBytes } from '../../util/bytes.ts';
import type { Clock } from '../../util/clock.ts';

// What two ends say over a wire, whichever kind it is. A message is a type, a number and, for DATA and ERROR, that many
// bytes. A sender needs credit, so a wire is always read, and a reader that is slow is not taken for one that has gone.
// A browser runs this too, so it uses nothing of Node's.
const DATA = 0;
const END = 1;
const ERROR = 2;
const CREDIT = 3;
const PULSE = 4;
export const HEADER_BYTES = 5;

/** How far a writer may be ahead of its reader. */
export const WINDOW_BYTES = 1024 * 1024;
const LONGEST_ERROR_BYTES = 4096;
const PULSE_MS = 5_000;
const MISSED_PULSES = 3;
/** The least time for which an end waits to hear from the other. */
export const PATIENCE_MS = PULSE_MS * MISSED_PULSES;

const NOTHING: Uint8Array = new Uint8Array();

/** What an end does with the protocol's outcomes. Reasons are meant for the user. */
export interface StreamEnd {
  /** Puts one message on the wire. */
  send(header: Uint8Array, bytes?: Uint8Array): void;
  onData(bytes: Uint8Array): void;
  /** The other end will write no more. */
  onEnd(): void;
  /** The other end has given up, or has gone. */
  onLost(reason: string): void;
  /** The other end is there, and makes no sense. */
  onViolation(reason: string): void;
}

export class StreamProtocol {
  readonly #end: StreamEnd;
  readonly #clock: Clock;
  readonly #peer: string;
  #credit = WINDOW_BYTES;
  /** Bytes that have come, and that the other end has no new credit for. */
  #owed = 0;
  #unsent: { bytes: Uint8Array; done: (error?: Error) => void } | undefined;
  /** The start of a message that is not whole yet. */
  #partial = NOTHING;
  #dataLeft = 0;
  #hasHeard = false;
  #silences = 0;
  #hasSentEnd = false;
  #hasGotEnd = false;
  #isClosed = false;
  #cancelPulse: () => void;

  /** `peer` names the other end in reasons. */
  constructor(end: StreamEnd, clock: Clock, peer: string) {
    this.#end = end;
    this.#clock = clock;
    this.#peer = peer;
    this.#cancelPulse = clock.after(PULSE_MS, () => this.#pulse());
  }

  get haveBothEnded(): boolean {
    return this.#hasSentEnd && this.#hasGotEnd;
  }

  /** One write at a time. */
  write(bytes: Uint8Array, done: (error?: Error) => void): void {
    this.#unsent = { bytes, done };
    this.#spendCredit();
  }

  end(): void {
    this.#hasSentEnd = true;
    this.#send(END);
  }

  /** The reader has room for more. */
  giveCredit(): void {
    if (this.#owed < WINDOW_BYTES / 4) return;
    const owed = this.#owed;
    this.#owed = 0;
    this.#send(CREDIT, owed);
  }

  /** Raises an error at the other end. */
  complain(message: string): void {
    const words = new TextEncoder().encode(message).subarray(0, LONGEST_ERROR_BYTES);
    this.#send(ERROR, words.length, words);
  }

  /** Stops the pulses and takes nothing more. A write that is under way fails with the error. */
  close(error: Error): void {
    this.#isClosed = true;
    this.#cancelPulse();
    this.#unsent?.done(error);
    this.#unsent = undefined;
  }

  receive(arrived: Uint8Array): void {
    this.#hasHeard = true;
    this.#silences = 0;
    let bytes = this.#partial.length > 0 ? concatBytes([this.#partial, arrived]) : arrived;
    while (!this.#isClosed && bytes.length > 0) {
      const used = this.#dataLeft > 0 ? this.#takeData(bytes) : this.#takeMessage(bytes);
      if (used === 0) break;
      bytes = bytes.subarray(used);
    }
    this.#partial = this.#isClosed ? NOTHING : bytes;
  }

  wireLost(cause?: Error): void {
    this.#lose(`the connection to ${this.#peer} was lost${cause ? `: ${cause.message}` : ''}`);
  }

  #send(type: number, number = 0, bytes?: Uint8Array): void {
    this.#end.send(Uint8Array.of(type, number >>> 24, number >>> 16, number >>> 8, number), bytes);
  }

  #spendCredit(): void {
    if (!this.#unsent || this.#credit === 0) return;
    const { bytes, done } = this.#unsent;
    const part = bytes.subarray(0, this.#credit);
    this.#credit -= part.length;
    this.#unsent = part.length < bytes.length ? { bytes: bytes.subarray(part.length), done } : undefined;
    const isWhole = !this.#unsent;
    this.#send(DATA, part.length, part);
    if (isWhole) done();
  }

  #takeData(bytes: Uint8Array): number {
    const part = bytes.subarray(0, this.#dataLeft);
    this.#dataLeft -= part.length;
    this.#owed += part.length;
    this.#end.onData(part);
    return part.length;
  }

  /** Gives how many bytes it took, which is none if more must come first. */
  #takeMessage(bytes: Uint8Array): number {
    if (bytes.length < HEADER_BYTES) return 0;
    const [type, number] = [bytes[0], new DataView(bytes.buffer, bytes.byteOffset).getUint32(1)];
    if (type === DATA && !this.#hasGotEnd && this.#owed + number <= WINDOW_BYTES) {
      this.#dataLeft = number;
    } else if (type === END) {
      this.#hasGotEnd = true;
      this.#end.onEnd();
    } else if (type === CREDIT && this.#credit + number <= WINDOW_BYTES) {
      this.#credit += number;
      this.#spendCredit();
    } else if (type === ERROR && number <= LONGEST_ERROR_BYTES) {
      if (bytes.length < HEADER_BYTES + number) return 0;
      this.#lose(`${this.#peer}: ${new TextDecoder().decode(bytes.subarray(HEADER_BYTES, HEADER_BYTES + number))}`);
    } else if (type !== PULSE) {
      this.#end.onViolation(`${this.#peer} sent what is no part of a tunnel`);
    }
    return HEADER_BYTES;
  }

  /** Counts pulses and not time, so that this end's own pause is not held against the other. */
  #pulse(): void {
    if (this.#silences++ === MISSED_PULSES) {
      this.#lose(`${this.#peer} ${this.#hasHeard ? 'has stopped answering' : 'does not answer'}`);
      return;
    }
    this.#cancelPulse = this.#clock.after(PULSE_MS, () => this.#pulse());
    this.#send(PULSE);
  }

  #lose(reason: string): void {
    this.#cancelPulse();
    this.#end.onLost(reason);
  }
}
