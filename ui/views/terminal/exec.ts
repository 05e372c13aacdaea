import type { Terminal } from '@xterm/xterm';
import type { ExecOptions, ReplyHead, TICKET_HEADER } from '../../../core/protocol/tunnel/container-calls.ts';
import type { Ticket } from '../../../core/protocol/tunnel/messages.ts';
import { concatBytes } from '../../../core/util/bytes.ts';
import { call, path, send } from '../../api/client.ts';
import { enterTunnel } from '../../api/tunnel.ts';

const WANTS_TICKET: Record<typeof TICKET_HEADER, string> = { 'starling-ticket': '1' };
const NEWLINE = 0x0a;
const LONGEST_HEAD_BYTES = 64 * 1024;

async function post<Reply>(address: string, body: object, signal: AbortSignal): Promise<Reply> {
  const headers = { ...WANTS_TICKET, 'Content-Type': 'application/json' };
  return (await send(address, { method: 'POST', headers, body: JSON.stringify(body), signal })).json();
}

/** Runs a command on the screen, by the calls that `starling exec` makes. Gives its exit code, if it has one. */
export async function exec(task: string, Cmd: string[], screen: Terminal, signal: AbortSignal): Promise<number | null> {
  // Keys wait here until there is a tunnel.
  const early: Uint8Array[] = [];
  let write = (bytes: Uint8Array): void => void early.push(bytes);
  screen.onData((text) => write(new TextEncoder().encode(text)));
  screen.onBinary((text) => write(Uint8Array.from(text, (character) => character.charCodeAt(0))));

  const terminal = { Tty: true, ConsoleSize: [screen.rows, screen.cols] };
  const streams = { AttachStdin: true, AttachStdout: true, AttachStderr: true };
  const options: ExecOptions = { ...terminal, ...streams, Cmd, Env: ['TERM=xterm-256color'] };
  const { Id } = await post<{ Id: string }>(path`/containers/${task}/exec`, options, signal);
  const ticket = await post<Ticket>(path`/exec/${Id}/start`, terminal, signal);

  // One at a time, so that the last size wins. It fails for a command that has just ended.
  let resizing: Promise<void> = Promise.resolve();
  const resize = (): void => {
    resizing = resizing
      .then(() => call('POST', path`/exec/${Id}/resize?h=${screen.rows}&w=${screen.cols}`, undefined, signal))
      .catch(() => {});
  };
  // The window may have changed while the command was starting.
  const reply = replyReader(screen, resize);
  const tunnel = enterTunnel(ticket, reply.read, signal);
  write = tunnel.write;
  early.forEach(write);
  const resizes = screen.onResize(resize);
  try {
    await tunnel.ended;
  } finally {
    resizes.dispose();
    write = () => {};
  }
  signal.throwIfAborted();
  reply.check();
  return (await call<{ ExitCode: number | null }>('GET', path`/exec/${Id}/json`, undefined, signal)).ExitCode;
}

/** The node sends a line of JSON, and then the command's output or the words of a refusal. */
function replyReader(
  screen: Terminal,
  onStarted: () => void,
): { read(bytes: Uint8Array): Promise<void>; check(): void } {
  const decoder = new TextDecoder();
  let head: ReplyHead | undefined;
  let held: Uint8Array = new Uint8Array();
  const show = (bytes: Uint8Array): Promise<void> => new Promise((done) => screen.write(bytes, done));
  return {
    async read(bytes) {
      if (head && head.status < 400) return show(bytes);
      if (held.length < LONGEST_HEAD_BYTES) held = concatBytes([held, bytes]);
      const end = held.indexOf(NEWLINE);
      if (head || end === -1) return;
      head = JSON.parse(decoder.decode(held.subarray(0, end))) as ReplyHead;
      held = held.subarray(end + 1);
      if (head.status >= 400) return;
      onStarted();
      await show(held);
    },
    check() {
      if (!head) throw new Error('the node gave no reply');
      if (head.status >= 400) throw new Error(decoder.decode(held));
    },
  };
}
