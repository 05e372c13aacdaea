import type { Duplex } from 'node:stream';
import type { Exchange, ExchangeReply } from '../../../core/protocol/tunnel/messages.ts';
import { MAX_FRAME_BYTES, RELAY_WINDOW } from '../../../core/protocol/tunnel/relay-caller.ts';
import { PATIENCE_MS } from '../../../core/protocol/tunnel/stream-protocol.ts';
import type { Clock } from '../../../core/util/clock.ts';
import { badRequest } from '../../http/errors.ts';

/** Answers a relay's calls from a wire in memory, for a client that cannot upgrade a connection, such as a browser. */
export class PolledEnd {
  readonly #wire: Duplex;
  readonly #clock: Clock;
  readonly #onLeft: () => void;
  /** Frames that the client may ask for again, and the number of the first. */
  readonly #held: string[] = [];
  #firstHeld = 0;
  #received = 0;
  #delivered = 0;
  #stopWaiting = (): void => {};

  constructor(wire: Duplex, clock: Clock, onLeft: () => void) {
    this.#wire = wire;
    this.#clock = clock;
    this.#onLeft = onLeft;
  }

  exchange({ taken, frame, isLast }: Exchange): ExchangeReply {
    this.#stopWaiting();
    this.#stopWaiting = this.#clock.after(2 * PATIENCE_MS, () => this.#leave());
    if (taken > this.#firstHeld + this.#held.length) throw badRequest('more frames were taken than have been sent');
    if (taken < this.#firstHeld) throw badRequest(`frame ${taken} is no longer held`);
    if (frame && frame.number >= this.#received) this.#deliver(frame);
    this.#held.splice(0, taken - this.#firstHeld);
    this.#firstHeld = taken;
    if (isLast) this.#leave();
    else this.#fill();
    return { frames: [...this.#held], taken: this.#delivered, isOver: this.#wire.readableEnded };
  }

  #deliver({ number, data }: NonNullable<Exchange['frame']>): void {
    if (number > this.#received || number - this.#delivered >= RELAY_WINDOW) {
      throw badRequest(`frame ${number} is out of turn`);
    }
    this.#received++;
    this.#wire.write(Buffer.from(data, 'base64'), () => this.#delivered++);
  }

  #fill(): void {
    while (this.#held.length < RELAY_WINDOW) {
      const bytes: Buffer | null = this.#wire.read(Math.min(this.#wire.readableLength, MAX_FRAME_BYTES));
      if (!bytes) return;
      this.#held.push(bytes.toString('base64'));
    }
  }

  #leave(): void {
    this.#stopWaiting();
    this.#wire.destroy();
    this.#onLeft();
  }
}
