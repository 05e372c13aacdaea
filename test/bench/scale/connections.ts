import { type ConnectionOptions, connect, type TLSSocket } from 'node:tls';
import type { Call } from '../../../agent/control-plane/client.ts';

/** One node's connections to the server. Node's own HTTP client would take as much CPU as the server does. */
export class Connections {
  readonly #idle: TLSSocket[] = [];
  #session: Buffer | undefined;

  constructor(private readonly options: ConnectionOptions) {}

  /** The server states the length of every reply that a node asks for. */
  send(path: string, { method, headers, body = '', signal }: Call): Promise<Response> {
    const socket = this.#idle.pop() ?? this.#open();
    const fields = Object.entries({ host: 'server', 'content-length': Buffer.byteLength(body), ...headers });
    socket.write(
      `${method} ${path} HTTP/1.1\r\n${fields.map((field) => field.join(': ')).join('\r\n')}\r\n\r\n${body}`,
    );

    return new Promise((resolve, reject) => {
      let received = '';
      const closed = () => reject(new Error('the connection was closed'));
      const read = (part: string) => {
        received += part;
        const start = received.indexOf('\r\n\r\n') + 4;
        if (start < 4 || received.length < start + Number(/content-length: (\d+)/i.exec(received)[1])) return;
        signal.onabort = null;
        this.#idle.push(socket.off('data', read).off('close', closed));
        const status = Number(received.split(' ', 2)[1]);
        resolve({ status, ok: status < 300, text: async () => received.slice(start) } as Response);
      };
      signal.onabort = () => socket.destroy();
      socket.on('data', read).on('close', closed);
    });
  }

  #open(): TLSSocket {
    const socket = connect({ ...this.options, session: this.#session });
    socket.setNoDelay().setEncoding('latin1');
    socket.on('session', (session) => {
      this.#session = session;
    });
    socket.on('error', () => {});
    socket.on('close', () => this.#idle.includes(socket) && this.#idle.splice(this.#idle.indexOf(socket), 1));
    return socket;
  }
}
