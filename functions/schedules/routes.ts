import type { RunReport, StartedRun } from '../../core/protocol/runs.ts';
import { confineRun } from '../confinement/confine.ts';
import { readFacts, readServices, readSurroundings } from '../diagnosis/reads.ts';
import { ApiError, badRequest, notFound } from '../http/errors.ts';
import { flagOf } from '../http/query.ts';
import type { Call } from '../http/route.ts';
import { objectRoute, type Route } from '../http/route.ts';
import type { Access } from '../http/subject.ts';
import { runJob } from '../services/commands.ts';
import type { ServicesContext } from '../services/context.ts';
import { admitService } from '../services/find.ts';
import { isJob, modeOf } from '../services/mode.ts';
import { tasksOfServices } from '../services/reads.ts';
import type { Service } from '../services/records.ts';
import { retrying, type Stored } from '../store/store.ts';
import { handleOf } from '../tasks/ids.ts';
import { readRunState, withRunEnded } from './outcome.ts';
import { reportOf } from './report.ts';

export function runRoutes(context: ServicesContext): Route[] {
  return [
    objectRoute('POST', '/starling/services/:id/runs', 'service.run', async (c) =>
      c.json(await retrying(context, () => runNow(context, c, c.req.param('id'), flagOf(c.req, 'replace'))), 201),
    ),
    objectRoute('GET', '/starling/services/:id/runs/:run', 'service.read', async (c) =>
      c.json(await retrying(context, () => readReport(context, c.var, c.req.param('id'), c.req.param('run')))),
    ),
  ];
}

async function findJob(context: ServicesContext, access: Access, reference: string): Promise<Stored<Service>> {
  const stored = await admitService(context, access, reference);
  const { spec } = stored.value;
  if (isJob(modeOf(spec))) return stored;
  throw badRequest(`service ${spec.Name} is not a job; \`docker service update --force ${spec.Name}\` restarts it`);
}

async function runNow(context: ServicesContext, c: Call, reference: string, replaces: boolean): Promise<StartedRun> {
  const stored = await findJob(context, c.var, reference);
  await confineRun(context, c, stored.value.spec);
  const state = await readRunState(context, stored.value);
  if (state === 'running' && !replaces) {
    throw new ApiError(409, `job ${stored.value.spec.Name} is still running; wait, or stop that run with --replace`);
  }
  const value = withRunEnded(stored.value, state, context.clock.now());
  // The spec stays as it is, so this is no user's edit: PreviousSpec stays too.
  const { id, run } = await runJob(context, { ...stored, value }, 'controller');
  return { ServiceID: id, Run: run };
}

async function readReport(
  context: ServicesContext,
  access: Access,
  reference: string,
  run: string,
): Promise<RunReport> {
  const job = (await findJob(context, access, reference)).value;
  const [state] = await readServices(context, await readSurroundings(context), [job]);
  if (!state || !/^\d+$/.test(run) || Number(run) > job.run) throw notFound('run', run);
  const present = await readRunState(context, job);
  const tasks = await readFacts(context, await tasksOfServices(context.store, [handleOf(job.id)]));
  return reportOf({ ...state, tasks }, Number(run), present);
}
