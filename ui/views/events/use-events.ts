import { keepPreviousData, type UseQueryResult, useQuery } from '@tanstack/preact-query';
import type { LatestEvents } from '../../../core/protocol/summaries/events.ts';
import { call, withQuery } from '../../api/client.ts';
import { POLL_MS, queryClient } from '../../api/queries.ts';

const ADDRESS = '/starling/summaries/events';

export type EventQuery = { limit: number; type?: string; search?: string };

function extended(known: LatestEvents | undefined, reply: LatestEvents, limit: number): LatestEvents {
  if (!known || !reply.Continues) return reply;
  const distinct = new Map([...reply.Events, ...known.Events].map((event) => [event.Key, event]));
  const newestFirst = [...distinct.values()].sort((a, b) => Date.parse(b.Time) - Date.parse(a.Time));
  return { ...reply, Events: newestFirst.slice(0, limit), Since: known.Since };
}

/** After the first read, it asks only for what is new. */
export function useEvents(query: EventQuery): UseQueryResult<LatestEvents> {
  const queryKey = [withQuery(ADDRESS, query)];
  return useQuery<LatestEvents>({
    queryKey,
    async queryFn({ signal }) {
      const known = queryClient.getQueryData<LatestEvents>(queryKey);
      const address = withQuery(ADDRESS, { ...query, cursor: known?.Cursor });
      return extended(known, await call<LatestEvents>('GET', address, undefined, signal), query.limit);
    },
    refetchInterval: POLL_MS,
    placeholderData: keepPreviousData,
  });
}
