import { LogPoll } from '../../core/protocol/log-poll.ts';
import { readStrictBody } from '../http/body.ts';
import { objectRoute, type Route } from '../http/route.ts';
import type { ServicesContext } from '../services/context.ts';
import { admitService, admitTask } from '../services/find.ts';
import { retrying } from '../store/store.ts';
import { pollLogs } from './poll.ts';
import { selectService, selectTask } from './selection.ts';

/** They change nothing. A cursor is too long for a query, so they are posted. */
export function logPollRoutes(context: ServicesContext): Route[] {
  return [
    objectRoute('POST', '/starling/services/:id/log-poll', 'logs.read', async (c) => {
      const poll = await readStrictBody(c.req, LogPoll);
      const { id } = (await admitService(context, c.var, c.req.param('id'))).value;
      return c.json(await pollLogs(context, selectService(context, id, undefined), poll));
    }),
    objectRoute('POST', '/starling/tasks/:id/log-poll', 'logs.read', async (c) => {
      const poll = await readStrictBody(c.req, LogPoll);
      const { id } = await retrying(context, () => admitTask(context, c.var, c.req.param('id')));
      return c.json(await pollLogs(context, selectTask(context, id), poll));
    }),
  ];
}
