import { type StatusReply, StatusReport } from '../../core/protocol/agent.ts';
import { readBody } from '../http/body.ts';
import { agentRoute, type Route } from '../http/route.ts';
import { retrying } from '../store/store.ts';
import { completeAssignments, type VolumesOf } from './assignments.ts';
import type { TasksContext } from './context.ts';
import { recordStatuses } from './statuses.ts';

export function agentTaskRoutes(context: TasksContext, volumesOf: VolumesOf): Route[] {
  return [
    agentRoute('GET', '/assignments', 'agent.fetch', async (c, nodeId) =>
      c.json(await retrying(context, () => completeAssignments(context, nodeId, volumesOf))),
    ),
    agentRoute('POST', '/statuses', 'agent.report', async (c, nodeId) => {
      const { value } = await readBody(c.req, StatusReport);
      const refused = await context.reportTurn(() => recordStatuses(context, nodeId, value.statuses));
      return c.json({ refused } satisfies StatusReply);
    }),
  ];
}
