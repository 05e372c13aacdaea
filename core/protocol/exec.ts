import { z } from 'zod';
import { integer, text } from '../engine/scalars.ts';
import { Id } from '../util/ids.ts';

export const EXEC_REQUEST = 'exec';
export const SIGNAL_REQUEST = 'signal';

export const ExecParams = z.object({ taskId: Id, command: z.array(text).min(1) });
export type ExecParams = z.infer<typeof ExecParams>;

/** Output, in base64, and last of all the exit code. */
export const ExecItem = z.union([
  z.object({ stream: z.enum(['stdout', 'stderr']), data: text }),
  z.object({ exitCode: integer }),
]);
export type ExecItem = z.infer<typeof ExecItem>;

export const SignalParams = z.object({ taskIds: z.array(Id), signal: text });
export type SignalParams = z.infer<typeof SignalParams>;

/** One for each task. */
export const SignalItem = z.object({ taskId: Id, error: text.optional() });
export type SignalItem = z.infer<typeof SignalItem>;

/** A line of the reply to `POST /starling/exec` or `/starling/signal`. One with no field only keeps it alive. */
export const CommandLine = z.object({
  /** The name of the task that was chosen, or was signalled. */
  Task: text.optional(),
  /** How many tasks it was chosen from. */
  Among: integer.optional(),
  /** In base64. */
  Stdout: text.optional(),
  Stderr: text.optional(),
  Error: text.optional(),
  /** On the last line, unless the outcome is not known. For a signal it is 0 if every task had it, and else 1. */
  ExitCode: integer.optional(),
});
export type CommandLine = z.infer<typeof CommandLine>;

/** The reply to `POST /starling/exec/target`: the task that a command would run in. */
export const ChosenTask = z.object({ Task: text, Among: integer });
export type ChosenTask = z.infer<typeof ChosenTask>;

const SIGNALS = new Set(
  `HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP TTIN TTOU URG XCPU
   XFSZ VTALRM PROF WINCH IO PWR SYS RTMIN RTMAX`.split(/\s+/),
);
const LAST_SIGNAL = 64;

/** A Linux signal as the engine takes it, from its number, or its name in any letter case with or without SIG. */
export function parseSignal(given: string): string | undefined {
  if (/^[1-9]\d?$/.test(given)) return Number(given) <= LAST_SIGNAL ? given : undefined;
  const name = given.toUpperCase().replace(/^SIG/, '');
  return SIGNALS.has(name) || /^(RTMIN\+([1-9]|1[0-5])|RTMAX-([1-9]|1[0-4]))$/.test(name) ? `SIG${name}` : undefined;
}
