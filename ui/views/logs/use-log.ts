import { type UseQueryResult, useQuery } from '@tanstack/preact-query';
import { useId } from 'preact/hooks';
import type { LogPage, PolledLine } from '../../../core/protocol/log-poll.ts';
import { call, isOutage } from '../../api/client.ts';
import { QUICK_POLL_MS, queryClient } from '../../api/queries.ts';

const KEPT_LINES = 5000;
const KEPT_CHARACTERS = 2_000_000;
const CATCH_UP_MS = 100;

export interface Log extends LogPage {
  /** How many older lines are no longer kept. */
  dropped: number;
}

function extended(log: Log | undefined, page: LogPage): Log {
  if (log && page.Lines.length === 0) return { ...log, ...page, Lines: log.Lines };
  const all: PolledLine[] = [...(log?.Lines ?? []), ...page.Lines];
  let characters = 0;
  const tooOld = all.findLastIndex(({ Text }, at) => {
    characters += Text.length;
    return characters > KEPT_CHARACTERS || all.length - at > KEPT_LINES;
  });
  return { ...page, Lines: all.slice(tooOld + 1), dropped: (log?.dropped ?? 0) + tooOld + 1 };
}

/** The lines and the cursor change together, so a poll that fails, a pause or a hidden tab loses nothing. */
export function useLog(address: string, isPaused: boolean): UseQueryResult<Log> {
  const queryKey = [address, useId()];
  return useQuery<Log>({
    queryKey,
    async queryFn({ signal }) {
      const log = queryClient.getQueryData<Log>(queryKey);
      return extended(log, await call<LogPage>('POST', address, { Cursor: log?.Cursor }, signal));
    },
    enabled: !isPaused,
    refetchInterval: ({ state: { data, error } }) =>
      error ? isOutage(error) && QUICK_POLL_MS : data?.HasMore ? CATCH_UP_MS : QUICK_POLL_MS,
    structuralSharing: false,
    gcTime: 0,
  });
}
