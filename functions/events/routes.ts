import { type ClusterEvent, lineOf } from '../../core/protocol/events/event.ts';
import { EVENT_POLL, EventPoll } from '../../core/protocol/events/poll.ts';
import { BadSubscription, type Subscription, subscriptionOf } from '../../core/protocol/events/subscription.ts';
import { scopeOf } from '../access/scope.ts';
import type { Subject } from '../http/action.ts';
import { badRequest } from '../http/errors.ts';
import { type Call, listRoute, type Route } from '../http/route.ts';
import { streamOf } from '../http/stream.ts';
import { subjectOf } from '../http/subject.ts';
import type { TasksContext } from '../tasks/context.ts';
import { followEvents, pollEvents } from './follow.ts';

/** Events that end this soon are a poll, made by a clock that may be ahead, and need no place. */
const BRIEF_STREAM_MS = 5000;

export function eventRoutes(context: TasksContext): Route[] {
  return [
    listRoute('GET', '/events', 'events.read', async (c) => {
      const asked = subscriptionIn(c.req.url, context.clock.now());
      const isSeen = seenBy(c);
      const subscription = isSeen
        ? { ...asked, wants: (event: ClusterEvent) => isSeen(event) && asked.wants(event) }
        : asked;
      const isLong = Number(c.req.query('until') || Infinity) * 1000 > context.clock.now() + BRIEF_STREAM_MS;
      const body = await streamOf(context, c, { place: isLong ? 'follower' : undefined }, async function* (signal) {
        for await (const events of followEvents(context, subscription, signal)) {
          yield Buffer.from(events.map(lineOf).join(''));
        }
      });
      // The type chooses the keep-alive. An agent that streams tells a repeated event by its line, so none may join that.
      const type = c.get('principal').kind === 'node' ? 'application/jsonl' : 'application/json';
      return c.body(body, 200, { 'Content-Type': type });
    }),
    listRoute('GET', EVENT_POLL, 'events.read', async (c) => {
      const { data, error } = EventPoll.safeParse(c.req.query());
      if (error) throw badRequest(`invalid ${error.issues[0]?.path.join('.')}: ${error.issues[0]?.message}`);
      return c.json(await pollEvents(context, data, seenBy(c)));
    }),
  ];
}

/** Undefined for a caller who sees every event. A task's event has its service's labels. */
export function seenBy(c: Call): ((event: ClusterEvent) => boolean) | undefined {
  const { principal, sees } = c.var;
  if (!scopeOf(principal)) return undefined;
  return ({ type, id, labels }) => sees(subjectOf(type as Subject['kind'], { name: id, labels }));
}

function subscriptionIn(url: string, now: number): Subscription {
  try {
    return subscriptionOf(new URL(url).searchParams, now);
  } catch (error) {
    throw error instanceof BadSubscription ? badRequest(error.message) : error;
  }
}
