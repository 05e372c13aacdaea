import { z } from 'zod';
import { ChosenTask } from '../../core/protocol/exec.ts';
import { FRAME_HEADER_BYTES, FRAME_STREAMS } from '../../core/protocol/logs.ts';
import { type ExecOptions, TICKET_HEADER } from '../../core/protocol/tunnel/container-calls.ts';
import { type ContainerReply, closeTunnel, written } from '../../core/protocol/tunnel/container-replies.ts';
import { type Cluster, call, send } from '../client/cluster.ts';
import { redeem } from '../client/container-calls.ts';
import { stopSignal } from '../terminal/stop-signal.ts';

const INTERRUPTED = 130;
const headers = { [TICKET_HEADER]: '1' };

export interface Manner {
  interactive?: boolean;
  tty?: boolean;
}

/** Runs a command with this process's input or terminal, by the calls that `docker exec` makes. Gives its exit code. */
export async function runSession(cluster: Cluster, target: string, words: string[], manner: Manner): Promise<number> {
  const { interactive = false, tty = false } = manner;
  const { stdin, stdout } = process;
  if (interactive && tty && !stdin.isTTY) throw new Error('The input is not a terminal. Leave out -t.');
  const { Task, Among } = await call(
    cluster,
    { method: 'POST', path: '/starling/exec/target', body: { Target: target } },
    ChosenTask,
  );
  if (Among > 1) console.error(`starling: in ${Task}, one of ${Among} running tasks`);
  const hasSize = tty && stdout.isTTY;
  const terminal = { Tty: tty, ConsoleSize: hasSize ? [stdout.rows, stdout.columns] : undefined };
  const body: ExecOptions = {
    ...terminal,
    Cmd: words,
    AttachStdin: interactive,
    AttachStdout: true,
    AttachStderr: true,
  };
  const created = { method: 'POST', path: `/containers/${Task}/exec`, headers, body } as const;
  const exec = `/exec/${(await call(cluster, created, z.object({ Id: z.string() }))).Id}`;
  const ticket = await send(cluster, { method: 'POST', path: `${exec}/start`, headers, body: terminal });
  const { tunnel, reply } = await redeem(cluster, ticket);

  // It fails for a command that has just ended.
  const resize = (): void => {
    const path = `${exec}/resize?h=${stdout.rows}&w=${stdout.columns}`;
    call(cluster, { method: 'POST', path }, z.unknown()).catch(() => undefined);
  };
  const stop = stopSignal();
  stop.addEventListener('abort', () => tunnel.destroy());
  try {
    if (hasSize) stdout.on('resize', resize).emit('resize');
    if (interactive && tty) stdin.setRawMode(true);
    if (interactive) stdin.pipe(tunnel);
    await show(reply);
    // A terminal has been shown why already.
    if (tunnel.errored) throw new Error('The session broke off, so its outcome is not known.');
  } catch (error) {
    if (!stop.aborted) throw error;
  } finally {
    stdout.off('resize', resize);
    if (stdin.isTTY && stdin.isRaw) stdin.setRawMode(false);
    stdin.destroy();
    await closeTunnel(tunnel);
  }
  if (stop.aborted) return INTERRUPTED;
  const { ExitCode } = await call(cluster, { path: `${exec}/json` }, z.object({ ExitCode: z.number().nullable() }));
  // Without one, the user has detached.
  return ExitCode ?? 0;
}

async function show({ body, output }: ContainerReply): Promise<void> {
  for await (const part of body) {
    if (output !== 'frames') await written(process.stdout, part);
    else for (let at = 0; at < part.length; ) at += await showFrame(part.subarray(at));
  }
}

/** Gives the frame's length. */
async function showFrame(bytes: Buffer): Promise<number> {
  const length = FRAME_HEADER_BYTES + bytes.readUInt32BE(4);
  const content = bytes.subarray(FRAME_HEADER_BYTES, length);
  const stream = FRAME_STREAMS[bytes.readUInt8(0)];
  if (stream !== 'stdout' && stream !== 'stderr') throw new Error(content.toString());
  await written(process[stream], content);
  return length;
}
