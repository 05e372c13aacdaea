import { constants, type Http2Stream } from 'node:http2';
import type { Socket } from 'node:net';
import { Duplex, type Readable, type Writable } from 'node:stream';

/**
 * A wire for an HTTP/2 session. Node stops reading while a write is pending, so two ends that both had much to send
 * would wait for each other. Writes therefore never wait, and the session's own window limits how much is held.
 */
export function sessionWire(input: Readable, output: Writable): Duplex {
  const wire = new Duplex({
    read: () => {},
    write(bytes: Buffer, _encoding, done) {
      output.write(bytes);
      done();
    },
  });
  for (const event of ['finish', 'close']) wire.once(event, () => output.end());
  input.on('data', (bytes: Buffer) => wire.push(bytes)).on('end', () => wire.push(null));
  return wire;
}

/** Carries a TCP connection on a stream. Each direction ends by itself, and a reset is passed on as a reset. */
export function carry(socket: Socket, stream: Http2Stream): void {
  const cancel = (): void => void stream.destroy(new Error('the connection was reset'));
  if (socket.destroyed) return void cancel();
  socket.on('error', cancel).pipe(stream);
  stream.pipe(socket);
  stream.once('close', () => {
    const isWhole = stream.readableEnded && stream.rstCode === constants.NGHTTP2_NO_ERROR;
    if (isWhole) socket.resume().destroySoon();
    else if (!socket.destroyed) socket.resetAndDestroy();
  });
}
