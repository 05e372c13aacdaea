import { Duplex } from 'node:stream';
import type { Clock } from '../../util/clock.ts';
import { PATIENCE_MS, type StreamEnd, StreamProtocol } from './stream-protocol.ts';

/** The other end gave up, went away or never came. The words are meant for the user. */
export class TunnelBroken extends Error {}

/**
 * One end of a tunnel. `end` closes one direction and leaves the other open. `destroy` closes both, and its error is
 * raised at the other end. By `close`, nothing more will be sent.
 */
export class TunnelStream extends Duplex {
  readonly #wire: Duplex;
  readonly #clock: Clock;
  readonly #protocol: StreamProtocol;
  #isPeerGone = false;

  /** `peer` names the other end in errors. */
  constructor(wire: Duplex, clock: Clock, peer: string) {
    super();
    this.#wire = wire;
    this.#clock = clock;
    const end: StreamEnd = {
      send: (header, bytes) => this.#send(header, bytes),
      onData: (bytes) => this.push(bytes),
      onEnd: () => this.push(null),
      onLost: (reason) => this.#lose(reason),
      onViolation: (reason) => this.destroy(new TunnelBroken(reason)),
    };
    const protocol = new StreamProtocol(end, clock, peer);
    this.#protocol = protocol;
    wire.on('data', (bytes: Buffer) => protocol.receive(bytes));
    wire.on('error', (cause) => protocol.wireLost(cause));
    for (const event of ['end', 'close']) wire.on(event, () => protocol.wireLost());
  }

  override _write(bytes: Buffer, _encoding: string, done: (error?: Error) => void): void {
    this.#protocol.write(bytes, done);
  }

  override _final(done: () => void): void {
    this.#protocol.end();
    done();
  }

  override _read(): void {
    this.#protocol.giveCredit();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    const wire = this.#wire;
    // Node would leave a write that is under way waiting for ever.
    this.#protocol.close(error ?? new TunnelBroken('the tunnel has ended'));
    const cancel = this.#clock.after(PATIENCE_MS, () => wire.destroy());
    const finish = (): void => {
      cancel();
      done(error);
    };
    if (wire.closed) finish();
    else wire.once('close', finish);
    if (error && !this.#isPeerGone) this.#protocol.complain(error.message);
    if (this.#isPeerGone) wire.destroy();
    else wire.end();
  }

  #send(header: Uint8Array, bytes?: Uint8Array): void {
    const wire = this.#wire;
    if (!wire.writable) return;
    wire.cork();
    wire.write(header);
    if (bytes) wire.write(bytes);
    wire.uncork();
  }

  #lose(reason: string): void {
    this.#isPeerGone = true;
    // Once both have ended nothing is lost, and the reader may take its time over the rest.
    if (!this.#protocol.haveBothEnded) this.destroy(new TunnelBroken(reason));
    this.#wire.destroy();
  }
}
