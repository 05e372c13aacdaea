import { Duplex } from 'node:stream';
import type { Clock } from '../../util/clock.ts';
import { type Base64, type Relay, RelayCaller } from './relay-caller.ts';

const BASE64: Base64 = {
  encode: (bytes) => Buffer.from(bytes).toString('base64'),
  decode: (text) => Buffer.from(text, 'base64'),
};

/** A wire made of short calls. */
export class RelayWire extends Duplex {
  readonly #caller: RelayCaller;
  readonly #running: Promise<void>;

  constructor(relay: Relay, clock: Clock) {
    super();
    this.#caller = new RelayCaller(relay, clock, BASE64);
    this.#running = this.#caller
      .run((frame) => this.push(frame))
      .then(
        () => void this.push(null),
        (error) => void this.destroy(error),
      );
  }

  override _read(): void {}

  override _write(bytes: Buffer, _encoding: string, done: () => void): void {
    this.#caller.send(bytes);
    done();
  }

  override _final(done: () => void): void {
    this.#caller.end();
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.#caller.stop();
    void this.#running.then(() => done(error));
  }
}
