import { Readable } from 'node:stream';
import { type CallName, ExecOptions, StartOptions } from '../../core/protocol/tunnel/container-calls.ts';
import { confineEntry, confineOption } from '../confinement/confine.ts';
import { readBody } from '../http/body.ts';
import { ApiError, badRequest } from '../http/errors.ts';
import { flagOf } from '../http/query.ts';
import { type Call, objectRoute, type Route } from '../http/route.ts';
import type { TunnelsContext } from '../requests/tunnels/tunnels.ts';
import type { ServicesContext } from '../services/context.ts';
import { findService } from '../services/find.ts';
import { inspectTask } from '../services/task-routes.ts';
import { retrying } from '../store/store.ts';
import { answer, ask, giveTicket, type NodeCall, stream, takesTickets, upload } from './call.ts';
import { admitContainer, admitExec, type TaskContainer } from './find.ts';
import { whyNotRestarted } from './restart.ts';

const NEEDS_CONNECT =
  'this cluster cannot upgrade a connection, which exec needs; run `starling connect` and point docker at its socket, ' +
  'or use `starling exec`';
const UPLOAD_NEEDS_CONNECT =
  'this cluster cannot take an archive from docker unharmed; run `starling connect` and point docker at its socket';

interface Inspected {
  HostConfig?: { LogConfig?: { Config: object } };
}

type Context = ServicesContext & TunnelsContext;

/** The Engine's routes for one container, which its node answers. */
export function containerRoutes(context: Context): Route[] {
  const find = (c: Call<'/:id'>): Promise<TaskContainer> =>
    retrying(context, () => admitContainer(context, c.var, c.req.param('id')));
  const on = async (c: Call<'/:id'>, name: CallName): Promise<NodeCall> => callOn(await find(c), name);
  const confined = async (c: Call, call: NodeCall): Promise<NodeCall> => {
    await confineEntry(context, c, [call.taskId]);
    return call;
  };
  /** For a call that acts inside the container, and so with all that the container may reach. */
  const inside = async (c: Call<'/:id'>, name: CallName): Promise<NodeCall> => confined(c, await on(c, name));
  const onExec = async (c: Call<'/:id'>, name: CallName): Promise<NodeCall> =>
    confined(c, { name, ...(await admitExec(context, c.var, c.req.param('id'))) });
  const isRelayed = context.tunnels.transport === 'relay';
  const requireUpgrades = (c: Call): void => {
    if (isRelayed && !takesTickets(c)) throw new ApiError(501, NEEDS_CONNECT);
  };

  return [
    objectRoute('GET', '/containers/:id/json', 'task.read', async (c) => inspect(context, c, await find(c))),
    objectRoute('GET', '/containers/:id/top', 'task.read', async (c) => {
      checkPsArguments(c);
      return answer(context, c, await on(c, 'top'));
    }),
    objectRoute('GET', '/containers/:id/stats', 'task.read', async (c) => {
      const follows = c.req.query('stream') === undefined || flagOf(c.req, 'stream');
      return stream(context, c, await on(c, 'stats'), follows ? 'follower' : undefined);
    }),
    objectRoute('GET', '/containers/:id/logs', 'logs.read', async (c) =>
      stream(context, c, await on(c, 'logs'), flagOf(c.req, 'follow') ? 'follower' : undefined),
    ),
    objectRoute('GET', '/containers/:id/archive', 'task.copy', async (c) =>
      c.req.method === 'HEAD'
        ? answer(context, c, await inside(c, 'stat'))
        : stream(context, c, await inside(c, 'download'), 'command'),
    ),
    objectRoute('PUT', '/containers/:id/archive', 'task.copy', async (c) => {
      const call = await inside(c, 'upload');
      if (takesTickets(c)) return giveTicket(context, c, call);
      // `docker` does not label its archive as one, and a Function URL spoils bytes that it takes for text.
      if (isRelayed) throw new ApiError(501, UPLOAD_NEEDS_CONNECT);
      return upload(context, c, call);
    }),
    objectRoute('POST', '/containers/:id/kill', 'task.signal', async (c) =>
      answer(context, c, await inside(c, 'kill')),
    ),
    objectRoute('POST', '/containers/:id/restart', 'task.signal', async (c) => {
      const container = await find(c);
      await confineEntry(context, c, [container.task.id]);
      const service = await findService(context, container.task.serviceId);
      const { template } = (await context.revisions.load([container.task]))(container.task);
      const refusal = whyNotRestarted(container.task, template, service.value.spec);
      if (refusal) throw new ApiError(409, `cannot restart ${c.req.param('id')}: ${refusal}`);
      return answer(context, c, callOn(container, 'stop'));
    }),
    objectRoute('POST', '/containers/:id/exec', 'task.exec', async (c) => {
      const { value } = await readBody(c.req, ExecOptions);
      if (value.Cmd.length === 0) throw badRequest('No exec command specified');
      if (value.Privileged) confineOption(c, 'Privileged');
      // `docker` would not show why its upgrade was refused, so it is told now.
      if (value.AttachStdin || value.AttachStdout || value.AttachStderr) requireUpgrades(c);
      return answer(context, c, await inside(c, 'create-exec'), Readable.from([JSON.stringify(value)]));
    }),
    objectRoute('POST', '/exec/:id/start', 'task.exec', async (c) => {
      const { value: start } = await readBody(c.req, StartOptions);
      const call = { ...(await onExec(c, 'start-exec')), start };
      if (start.Detach) return answer(context, c, call);
      requireUpgrades(c);
      return stream(context, c, call, 'command');
    }),
    objectRoute('POST', '/exec/:id/resize', 'task.exec', async (c) =>
      answer(context, c, await onExec(c, 'resize-exec')),
    ),
    objectRoute('GET', '/exec/:id/json', 'task.exec', async (c) => answer(context, c, await onExec(c, 'inspect-exec'))),
  ];
}

const callOn = ({ task, nodeId }: TaskContainer, name: CallName): NodeCall => ({ name, taskId: task.id, nodeId });

/** The engine runs `ps` on the host with them, and `ps e` shows each process's environment, with any secret in it. */
function checkPsArguments(c: Call): void {
  if (c.req.query('ps_args') && !c.get('may')('host.read')) {
    throw new ApiError(403, 'this token lacks the right host.read, and may not give options to ps; use an admin token');
  }
}

/**
 * `docker inspect TASK` and `docker exec TASK` make the same call here, and the first expects a task. So it gets both
 * sets of fields, or if the node cannot answer, the 404 on which it goes on to ask for the task.
 */
async function inspect(context: Context, c: Call, container: TaskContainer): Promise<Response> {
  const call = callOn(container, 'inspect');
  const { body } = await ask(context, c, call).catch((error) => {
    throw container.namesTask && error instanceof ApiError ? new ApiError(404, error.message) : error;
  });
  const fields = JSON.parse(body.toString()) as Inspected;
  // The engine adds its own `log-opts`, which may hold a credential such as Splunk's token.
  if (fields.HostConfig?.LogConfig && !c.get('may')('host.read')) fields.HostConfig.LogConfig.Config = {};
  if (!container.namesTask) return c.json(fields);
  const task = await retrying(context, () => inspectTask(context, container.task));
  // The task's come last, since `docker` reads both Id and ID as `.ID`, and keeps the later.
  return c.json({ ...fields, ...task });
}
