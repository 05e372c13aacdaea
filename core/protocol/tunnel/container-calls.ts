import { z } from 'zod';
import { count, text, textMap } from '../../engine/scalars.ts';
import { Id } from '../../util/ids.ts';

// The kind of tunnel that makes one Engine API call on a task's container. The client sends the call's body, and the
// node sends a line of JSON and then the reply's body.

export const CONTAINER_TUNNEL = 'container';

/** From a client, it says "give me the tunnel for a long call". On a reply, it says that the body is the ticket. */
export const TICKET_HEADER = 'starling-ticket';

const Size = z.array(count).length(2);

export const ExecOptions = z.object({
  Cmd: z.array(text).default([]),
  Env: z.array(text).optional(),
  User: text.optional(),
  WorkingDir: text.optional(),
  Privileged: z.boolean().optional(),
  Tty: z.boolean().optional(),
  ConsoleSize: Size.optional(),
  AttachStdin: z.boolean().optional(),
  AttachStdout: z.boolean().optional(),
  AttachStderr: z.boolean().optional(),
  DetachKeys: text.optional(),
});
export type ExecOptions = z.infer<typeof ExecOptions>;

export const StartOptions = z.object({
  Detach: z.boolean().optional(),
  Tty: z.boolean().optional(),
  ConsoleSize: Size.optional(),
});

export const CallName = z.enum([
  'inspect',
  'logs',
  'top',
  'stats',
  'kill',
  'stop',
  'stat',
  'download',
  'upload',
  'create-exec',
  'start-exec',
  'resize-exec',
  'inspect-exec',
]);
export type CallName = z.infer<typeof CallName>;

export const ContainerCall = z.object({
  name: CallName,
  taskId: Id,
  query: textMap,
  /** The engine's own. The one that clients see has the task's ID before it, so nothing need be stored. */
  execId: z
    .string()
    .regex(/^[0-9a-f]{64}$/)
    .optional(),
  start: StartOptions.optional(),
});
export type ContainerCall = z.infer<typeof ContainerCall>;

const PASSED_ON = ['content-type', 'x-docker-container-path-stat'];

/** The headers that describe a reply's content. The others are not a node's to set for the cluster's clients. */
export function contentHeaders(headers: Record<string, unknown>): Record<string, string> {
  const all = Object.entries(headers).map(([name, value]): [string, string] => [name, String(value)]);
  return Object.fromEntries(all.filter(([name, value]) => PASSED_ON.includes(name) && /^[ -~]*$/.test(value)));
}

export const ReplyHead = z.object({
  status: count.min(200).max(599),
  headers: textMap.transform(contentHeaders),
  /** For a process's output: whether it is in the engine's frames, or as a terminal shows it. */
  output: z.enum(['frames', 'terminal']).optional(),
});
export type ReplyHead = z.infer<typeof ReplyHead>;
