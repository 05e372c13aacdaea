import { z } from 'zod';
import { text } from '../../core/engine/scalars.ts';
import { type ChosenTask, type CommandLine, parseSignal } from '../../core/protocol/exec.ts';
import { confineEntry } from '../confinement/confine.ts';
import { readStrictBody } from '../http/body.ts';
import { badRequest } from '../http/errors.ts';
import { type Call, objectRoute, type Route } from '../http/route.ts';
import { ShutOut, streamOf } from '../http/stream.ts';
import type { StreamKind } from '../http/stream-places.ts';
import { Inbox } from '../requests/inbox.ts';
import type { ServicesContext } from '../services/context.ts';
import { retrying } from '../store/store.ts';
import { type Conversation, exec, sendSignal } from './conversations.ts';
import { chooseTarget, findTargets } from './targets.ts';

const MAX_COMMAND_BYTES = 128 * 1024;
const LONGEST_COMMAND_MS = 24 * 3600_000;

const ExecBody = z.object({ Target: text, Command: z.array(text) });
const SignalBody = z.object({ Target: text, Signal: text });

export function commandRoutes(context: ServicesContext): Route[] {
  const { clock, settings } = context;
  const respond = async (c: Call, converse: Conversation, place?: StreamKind): Promise<Response> => {
    const body = await streamOf(context, c, { place }, async function* (signal) {
      const deadline = clock.now() + (settings.maxStreamMs ?? LONGEST_COMMAND_MS);
      const inbox = await Inbox.open(context, deadline);
      const encode = (line: CommandLine): Buffer => Buffer.from(`${JSON.stringify(line)}\n`);
      try {
        for await (const line of converse(inbox, () => signal.aborted || clock.now() >= deadline)) {
          if (signal.reason instanceof ShutOut) return yield encode({ Error: signal.reason.message });
          yield encode(line);
        }
      } finally {
        await inbox.close();
      }
    });
    return c.body(body, 200, { 'Content-Type': 'application/x-ndjson' });
  };

  return [
    objectRoute('POST', '/starling/exec', 'task.exec', async (c) => {
      const { Target, Command } = await readStrictBody(c.req, ExecBody);
      if (!Command[0]) throw badRequest('give a command to run');
      if (Command.some((word) => word.includes('\0'))) throw badRequest('a command cannot hold a NUL character');
      if (Buffer.byteLength(JSON.stringify(Command)) > MAX_COMMAND_BYTES) {
        throw badRequest(`a command may take up ${MAX_COMMAND_BYTES} bytes; keep a long script in a config`);
      }
      const { target, among } = await retrying(context, () => chooseTarget(context, c.var, Target));
      await confineEntry(context, c, [target.id]);
      return respond(c, exec(target, among, Command), 'command');
    }),
    objectRoute('POST', '/starling/exec/target', 'task.exec', async (c) => {
      const { Target } = await readStrictBody(c.req, ExecBody.pick({ Target: true }));
      const { target, among } = await retrying(context, () => chooseTarget(context, c.var, Target));
      await confineEntry(context, c, [target.id]);
      return c.json({ Task: target.name, Among: among } satisfies ChosenTask);
    }),
    objectRoute('POST', '/starling/signal', 'task.signal', async (c) => {
      const { Target, Signal } = await readStrictBody(c.req, SignalBody);
      const signal = parseSignal(Signal);
      if (!signal) throw badRequest(`invalid signal "${Signal}"; give a name such as SIGHUP, or a number from 1 to 64`);
      const targets = await retrying(context, () => findTargets(context, c.var, Target));
      await confineEntry(
        context,
        c,
        targets.map(({ id }) => id),
      );
      return respond(c, sendSignal(targets, signal));
    }),
  ];
}
