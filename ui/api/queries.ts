import {
  MutationCache,
  QueryCache,
  QueryClient,
  type UseMutationResult,
  type UseQueryResult,
  useMutation,
  useQuery,
} from '@tanstack/preact-query';
import { call, isSignedOut } from './client.ts';

/** Views ask again on a timer, so none holds a function open. The timer stops while the tab is hidden. */
export const POLL_MS = 5000;
/** For a view of something that is moving. */
export const QUICK_POLL_MS = 2000;

export const WHOAMI = '/starling/whoami';

const refresh = (address?: string): Promise<void> =>
  queryClient.invalidateQueries({ queryKey: address ? [address] : [] });

export const queryClient: QueryClient = new QueryClient({
  // The next poll is the retry. A laptop with no network can still reach a server on itself.
  defaultOptions: {
    queries: {
      retry: false,
      networkMode: 'always',
      refetchOnReconnect: false,
      refetchOnWindowFocus: ({ state }) => !isSignedOut(state.error),
    },
    mutations: { networkMode: 'always' },
  },
  queryCache: new QueryCache({
    onError(error, { queryKey }) {
      if (isSignedOut(error) && queryKey[0] !== WHOAMI) void refresh(WHOAMI);
    },
  }),
  // A refusal may mean that someone else has changed the object, so that is read again too.
  mutationCache: new MutationCache({ onSettled: () => void refresh() }),
});

const withoutQuery = (address: unknown): string | undefined => String(address).split('?')[0];

/** What a route answers, kept fresh. A list stays on show while its next page or search loads. */
export function useRead<Reply>(
  address: string,
  everyMs: number | false | ((reply: Reply | undefined) => number) = POLL_MS,
): UseQueryResult<Reply> {
  return useQuery<Reply>({
    queryKey: [address],
    queryFn: ({ signal }) => call<Reply>('GET', address, undefined, signal),
    refetchInterval: ({ state }) =>
      !isSignedOut(state.error) && (typeof everyMs === 'function' ? everyMs(state.data) : everyMs),
    placeholderData: (last, query) => (withoutQuery(query?.queryKey[0]) === withoutQuery(address) ? last : undefined),
  });
}

/** A change. Every view is read again once it has ended. */
export function useWrite<Input, Reply>(
  write: (input: Input) => Promise<Reply>,
): UseMutationResult<Reply, Error, Input> {
  return useMutation({ mutationFn: write });
}
