import { PageQuery } from '../../core/protocol/pages.ts';
import { readClusterStatus } from '../diagnosis/routes.ts';
import { readQuery } from '../http/query.ts';
import { commonRoute, listRoute, type Route } from '../http/route.ts';
import { admitNode, findNode } from '../nodes/find.ts';
import type { ServicesContext } from '../services/context.ts';
import { retrying } from '../store/store.ts';
import { readMap } from './map.ts';
import { readNodeTaskPage } from './node-tasks.ts';
import { readNodeRows, readNodeSummary } from './nodes.ts';
import { overviewOf } from './overview.ts';

export function clusterSummaryRoutes(context: ServicesContext): Route[] {
  return [
    listRoute('GET', '/starling/summaries/overview', 'cluster.read', async (c) =>
      c.json(overviewOf(await retrying(context, () => readClusterStatus(context, c.var)))),
    ),
    listRoute('GET', '/starling/summaries/map', 'task.read', async (c) =>
      c.json(await readMap(context, c.var, readQuery(c.req, PageQuery))),
    ),
    commonRoute('GET', '/starling/summaries/nodes', 'node.read', async (c) =>
      c.json(await readNodeRows(context, readQuery(c.req, PageQuery))),
    ),
    commonRoute('GET', '/starling/summaries/nodes/:id', 'node.read', async (c) =>
      c.json(await readNodeSummary(context, await admitNode(context, c.var, c.req.param('id')))),
    ),
    listRoute('GET', '/starling/summaries/nodes/:id/tasks', 'task.read', async (c) => {
      const node = await findNode(context, c.req.param('id'));
      return c.json(await readNodeTaskPage(context, c.var, node, readQuery(c.req, PageQuery)));
    }),
  ];
}
