import { z } from 'zod';
import type { ExecItem } from '../../core/protocol/exec.ts';
import { sleep } from '../../core/util/clock.ts';
import { dial, type Engine, streamFrom } from '../engine/engine.ts';
import type { Scope } from '../runtime/scope.ts';
import { frames } from './logs.ts';

const LOOK_EVERY_MS = 100;
/** The engine may close the output a moment before it records the exit. */
const LOOKS = 50;

const Created = z.object({ Id: z.string() });
const Inspected = z.object({ Running: z.boolean(), ExitCode: z.number().nullable() });

/** No call is repeated, since one whose reply was lost may have started the command. */
export async function* execIn(
  { clock, signal }: Scope,
  engine: Engine,
  containerId: string,
  command: string[],
): AsyncGenerator<ExecItem> {
  const call = (method: 'GET' | 'POST', path: string, body?: object): Promise<unknown> =>
    engine.call((docker, abortSignal) => dial(docker, { method, path, body, abortSignal }), { signal });
  const wanted = { Cmd: command, AttachStdout: true, AttachStderr: true };
  const { Id } = Created.parse(await call('POST', `/containers/${containerId}/exec`, wanted));

  const body = { Detach: false, Tty: false };
  const output = await streamFrom(engine, { method: 'POST', path: `/exec/${Id}/start`, body, abortSignal: signal });
  for await (const { stream, bytes } of frames(output)) yield { stream, data: bytes.toString('base64') };

  for (let looks = 0; looks < LOOKS; looks++) {
    const { Running, ExitCode } = Inspected.parse(await call('GET', `/exec/${Id}/json`));
    if (!Running && ExitCode !== null) return yield { exitCode: ExitCode };
    await sleep(clock, LOOK_EVERY_MS, signal);
  }
  throw new Error("the command's output broke off, and it is still running");
}
