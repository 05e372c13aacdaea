import { type IncomingMessage, type Server, STATUS_CODES } from 'node:http';
import type { Socket } from 'node:net';
import { Server as TlsServer } from 'node:tls';
import { chunks } from '../core/util/collections.ts';

const MAX_BODY_BYTES = 64 * 1024;
const BODY_WITHIN_MS = 30_000;

/** A call that asks for its connection, as `docker exec` does. Either answer it or accept it. */
export interface UpgradeCall {
  request: IncomingMessage;
  body: Buffer;
  /** Answers 101. The connection may be half closed. */
  accept(headers?: Record<string, string>): Socket;
  /** Does nothing once the call has been accepted. */
  answer(status: number, headers: Record<string, string>, body: Uint8Array): void;
}

/** Takes the calls with `Upgrade: tcp`. One that offers another protocol, such as `h2c`, is served as a plain call. */
export function onUpgrade(server: Server, handle: (call: UpgradeCall) => Promise<void>): void {
  server.on('upgrade', (request: IncomingMessage, socket: Socket, early: Buffer) => {
    const cutOff = (): void => void socket.destroy();
    socket.on('error', cutOff);
    socket.unshift(early);
    const { upgrade, 'content-length': length = '0', 'transfer-encoding': coding } = request.headers;
    if (upgrade?.toLowerCase() === 'tcp' && !coding && Number(length) <= MAX_BODY_BYTES) {
      socket.allowHalfOpen = true;
      read(socket, Number(length))
        .then((body) => handle(callOn(socket, request, body)))
        .catch(cutOff);
      return;
    }
    const headers = chunks(request.rawHeaders, 2).filter(([name]) => name?.toLowerCase() !== 'upgrade');
    socket.unshift(headOf(`${request.method} ${request.url} HTTP/${request.httpVersion}`, headers));
    socket.off('error', cutOff);
    server.emit(server instanceof TlsServer ? 'secureConnection' : 'connection', socket);
  });
}

function callOn(socket: Socket, request: IncomingMessage, body: Buffer): UpgradeCall {
  let isAccepted = false;
  const begin = (status: number, headers: Record<string, string>): void =>
    void socket.write(headOf(`HTTP/1.1 ${status} ${STATUS_CODES[status]}`, Object.entries(headers)));
  return {
    request,
    body,
    accept(headers) {
      isAccepted = true;
      begin(101, { ...headers, Connection: 'Upgrade', Upgrade: 'tcp' });
      return socket.setKeepAlive(true, 15_000);
    },
    answer(status, headers, content) {
      if (isAccepted) return;
      begin(status, { ...headers, 'content-length': String(content.length), connection: 'close' });
      socket.resume().end(content, () => socket.destroy());
    },
  };
}

function headOf(first: string, headers: string[][]): Buffer {
  return Buffer.from([first, ...headers.map((header) => header.join(': ')), '', ''].join('\r\n'), 'latin1');
}

/** Node leaves the body of such a call on the connection. */
function read(socket: Socket, length: number): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    if (length === 0) return resolve(Buffer.alloc(0));
    const timer = setTimeout(() => reject(new Error('the body did not come')), BODY_WITHIN_MS).unref();
    const attempt = (): void => {
      const body: Buffer | null = socket.read(length);
      if (body === null) return;
      clearTimeout(timer);
      socket.off('readable', attempt);
      resolve(body);
    };
    socket.on('readable', attempt);
  });
}
