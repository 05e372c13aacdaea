import { readFile } from 'node:fs/promises';
import type { Duplex } from 'node:stream';
import { z } from 'zod';
import { FRAME_HEADER_BYTES, FRAME_STREAMS } from '../../../core/protocol/logs.ts';
import { wholeFrames, written } from '../../../core/protocol/tunnel/container-replies.ts';
import { sleep } from '../../../core/util/clock.ts';
import { messageOf } from '../../../core/util/log.ts';
import { dial, type Engine, tolerate } from '../../engine/engine.ts';
import type { Scope } from '../../runtime/scope.ts';

const PROBE_MS = 5_000;
const HANG_UP_GRACE_MS = 5_000;
/** Means nothing to a client, and shows whether one that has closed its input is still there. */
const EMPTY_FRAME = Buffer.alloc(FRAME_HEADER_BYTES).fill(FRAME_STREAMS.indexOf('stdout'), 0, 1);

const Exec = z.object({
  ID: z.string(),
  ContainerID: z.string(),
  Running: z.boolean(),
  Pid: z.number(),
  OpenStdin: z.boolean(),
  ProcessConfig: z.object({ tty: z.boolean(), privileged: z.boolean().optional() }),
});
export type Exec = z.infer<typeof Exec>;

export async function inspectExec(engine: Engine, id: string, signal?: AbortSignal): Promise<Exec | undefined> {
  const reply = await engine
    .call((docker, abortSignal) => dial(docker, { method: 'GET', path: `/exec/${id}/json`, abortSignal }), { signal })
    .catch(tolerate(404));
  return reply === undefined ? undefined : Exec.parse(reply);
}

/** Copies a command's input and output until it ends. If its client goes first, the command is hung up on. */
export async function carrySession(
  scope: Scope,
  engine: Engine,
  exec: Exec,
  command: Duplex,
  tunnel: Duplex,
): Promise<void> {
  const { clock, log, signal } = scope;
  const { tty } = exec.ProcessConfig;
  const over = new AbortController();
  const cutOff = (): void => void command.destroy();
  signal.addEventListener('abort', cutOff);
  if (signal.aborted) cutOff();
  tunnel.pipe(command);
  const probe = async (): Promise<void> => {
    for (;;) {
      await sleep(clock, PROBE_MS, over.signal);
      if (over.signal.aborted || !tunnel.writable) return;
      if (tunnel.readableEnded && tunnel.writableLength === 0) tunnel.write(EMPTY_FRAME);
    }
  };
  if (!tty) void probe();
  try {
    for await (const part of tty ? command : wholeFrames(command)) await written(tunnel, part);
  } catch (error) {
    // A command that ends with input unread resets the connection.
    if (!/^(ECONNRESET|EPIPE)$/.test(String((error as NodeJS.ErrnoException).code))) throw error;
  } finally {
    over.abort();
    cutOff();
    // At the end of a terminal's input the engine stops copying, and leaves the command running.
    if (tunnel.destroyed || (tty && exec.OpenStdin && tunnel.readableEnded)) {
      void hangUp(scope, engine, exec.ID).catch((error) =>
        log.warn({ reason: messageOf(error) }, 'cannot end a command whose client has gone'),
      );
    }
  }
}

/** The engine has no call for this, so it works only where the agent sees the engine's processes. */
async function hangUp({ clock }: Scope, engine: Engine, id: string): Promise<void> {
  for (const name of ['SIGHUP', 'SIGKILL']) {
    if (name === 'SIGKILL') await sleep(clock, HANG_UP_GRACE_MS);
    const exec = await inspectExec(engine, id);
    if (!exec?.Running) return;
    const groups = await readFile(`/proc/${exec.Pid}/cgroup`, 'utf8').catch(() => '');
    if (exec.Pid <= 1 || !groups.includes(exec.ContainerID))
      throw new Error("the agent cannot see the engine's processes");
    // The runtime makes it the leader of a process group.
    process.kill(-exec.Pid, name);
  }
}
