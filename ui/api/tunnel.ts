import type { CLIENT_ENDS, Ticket } from '../../core/protocol/tunnel/messages.ts';
import { type Base64, RelayCaller } from '../../core/protocol/tunnel/relay-caller.ts';
import { type StreamEnd, StreamProtocol } from '../../core/protocol/tunnel/stream-protocol.ts';
import { concatBytes } from '../../core/util/bytes.ts';
import { systemClock } from '../../core/util/clock.ts';
import { call } from './client.ts';

const ENDS: typeof CLIENT_ENDS = '/starling/tunnels';
/** Short enough to try again before the node gives up. */
const EXCHANGE_WITHIN_MS = 10_000;

const BASE64: Base64 = {
  encode: (bytes) => btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join('')),
  decode: (text) => Uint8Array.from(atob(text), (character) => character.charCodeAt(0)),
};

export interface Tunnel {
  write(bytes: Uint8Array): void;
  /** Resolves when the node has written all, or the signal aborts. Rejects if the tunnel breaks. */
  ended: Promise<void>;
}

/** A browser cannot upgrade a call, so it makes a relay's calls on both backends. `read` resolves when it wants more. */
export function enterTunnel(ticket: Ticket, read: (bytes: Uint8Array) => Promise<void>, signal: AbortSignal): Tunnel {
  const caller = new RelayCaller(
    (exchange) => call('POST', `${ENDS}/${ticket.ID}`, exchange, AbortSignal.timeout(EXCHANGE_WITHIN_MS)),
    systemClock,
    BASE64,
  );
  let settle: (error?: Error) => void;
  const ended = new Promise<void>((resolve, reject) => {
    settle = (error) => (error ? reject(error) : resolve());
  });
  const finish = (error?: Error): void => {
    protocol.close(new Error('the tunnel has ended'));
    if (error) caller.stop();
    else caller.end();
    settle(error);
  };
  let unread = 0;
  const end: StreamEnd = {
    send: (header, bytes) => caller.send(bytes ? concatBytes([header, bytes]) : header),
    async onData(bytes) {
      unread++;
      await read(bytes);
      if (--unread === 0) protocol.giveCredit();
    },
    onEnd() {
      protocol.end();
      finish();
    },
    onLost: (reason) => finish(new Error(reason)),
    onViolation: (reason) => finish(new Error(reason)),
  };
  const protocol = new StreamProtocol(end, systemClock, `node ${ticket.Node}`);
  caller
    .run((frame) => protocol.receive(frame))
    .then(
      () => protocol.wireLost(),
      (error) => protocol.wireLost(error),
    );
  signal.addEventListener('abort', () => finish());
  if (signal.aborted) finish();

  let writing: Promise<unknown> = Promise.resolve();
  return {
    ended,
    write(bytes) {
      writing = writing.then(() => new Promise((done) => protocol.write(bytes, done)));
    },
  };
}
