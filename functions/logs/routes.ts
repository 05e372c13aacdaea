import type { HonoRequest } from 'hono';
import { type LogOptions, UnixTime } from '../../core/protocol/logs.ts';
import { badRequest, INTERNAL_ERROR } from '../http/errors.ts';
import { flagOf } from '../http/query.ts';
import { type Call, objectRoute, type Route, route } from '../http/route.ts';
import { CutShort, streamOf } from '../http/stream.ts';
import { admitNode, findNode } from '../nodes/find.ts';
import type { ServicesContext } from '../services/context.ts';
import { admitService, admitTask } from '../services/find.ts';
import { retrying } from '../store/store.ts';
import { contentTypeOf, type Format, formatEntry, formatError } from './format.ts';
import { type Selection, selectNode, selectService, selectTask } from './selection.ts';
import { LogsIncomplete, Subscription } from './subscription.ts';

const LONGEST_STREAM_MS = 7 * 24 * 3600_000;

export function logRoutes(context: ServicesContext): Route[] {
  const respond = async (c: Call, selection: Selection, isRaw = false): Promise<Response> => {
    const limitMs = context.settings.maxStreamMs ?? LONGEST_STREAM_MS;
    const subscription = new Subscription(context, selection, optionsOf(c.req), context.clock.now() + limitMs);
    const format = { timestamps: flagOf(c.req, 'timestamps'), details: flagOf(c.req, 'details'), isRaw };
    c.header('Content-Type', contentTypeOf(format));
    // Hono drops the body for HEAD without cancelling it.
    if (c.req.method === 'HEAD') return c.body(null);
    const place = flagOf(c.req, 'follow') ? 'follower' : undefined;
    return c.body(
      await streamOf(context, c, { place, limitMs }, (signal) => output(context, subscription, format, signal)),
    );
  };

  return [
    objectRoute('GET', '/services/:id/logs', 'logs.read', async (c) => {
      const { id, spec } = (await admitService(context, c.var, c.req.param('id'))).value;
      const node = c.req.query('node');
      const nodeId = node ? (await findNode(context, node)).id : undefined;
      return respond(c, selectService(context, id, nodeId), spec.TaskTemplate?.ContainerSpec?.TTY);
    }),
    objectRoute('GET', '/tasks/:id/logs', 'logs.read', (c) =>
      retrying(context, async () => {
        const task = await admitTask(context, c.var, c.req.param('id'));
        const revisionOf = await context.revisions.load([task]);
        // `starling run` asks for frames, as only they tell where each of a terminal's lines begins.
        const isRaw = revisionOf(task).template.ContainerSpec?.TTY && !flagOf(c.req, 'framed');
        return respond(c, selectTask(context, task.id), isRaw);
      }),
    ),
    route('GET', '/nodes/:id/logs', 'logs.read', async (c) =>
      respond(c, selectNode(context, (await admitNode(context, c.var, c.req.param('id'))).id)),
    ),
  ];
}

function optionsOf(request: HonoRequest): LogOptions {
  const [stdout, stderr] = [flagOf(request, 'stdout'), flagOf(request, 'stderr')];
  if (!stdout && !stderr) throw badRequest('Bad parameters: you must choose at least one stream');
  if (flagOf(request, 'until')) throw badRequest('the logs of services and tasks take no until; leave it out');
  const since = request.query('since') || undefined;
  if (since !== undefined && !UnixTime.safeParse(since).success) {
    throw badRequest(`invalid since '${since}': expected Unix seconds, with up to nine decimals`);
  }
  const tail = request.query('tail') || 'all';
  if (!/^(all|-?\d{1,15})$/.test(tail)) throw badRequest(`invalid tail '${tail}': expected a number of lines, or all`);
  // As for the engine, a negative number is all.
  return {
    stdout,
    stderr,
    since,
    follow: flagOf(request, 'follow'),
    tail: /^\d/.test(tail) ? Number(tail) : undefined,
  };
}

/** The status has gone by now, so a failure is told in the stream. */
async function* output(
  { log }: ServicesContext,
  subscription: Subscription,
  format: Format,
  signal: AbortSignal,
): AsyncGenerator<Buffer> {
  try {
    for await (const entries of subscription.batches(signal)) {
      if (entries.length > 0) yield Buffer.concat(entries.map((entry) => formatEntry(entry, format)));
    }
  } catch (error) {
    if (!signal.aborted) {
      const isForReader = error instanceof LogsIncomplete;
      if (!isForReader) log.error({ err: error }, 'a log stream failed');
      yield formatError(isForReader ? error.message : INTERNAL_ERROR, format);
      return;
    }
  }
  if (signal.reason instanceof CutShort) yield formatError(signal.reason.message, format);
}
