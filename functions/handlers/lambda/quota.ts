import { GetAccountSettingsCommand, LambdaClient } from '@aws-sdk/client-lambda';
import { LRUCache } from 'lru-cache';
import { z } from 'zod';

const FRESH_MS = 60_000;

/** Reads how many functions the account may run at once in this region, less what other functions have reserved. */
export function quotaReader(): () => Promise<number> {
  const cache = new LRUCache<'quota', number>({
    max: 1,
    ttl: FRESH_MS,
    // Falling back to the lowest quota would end the streams of an account that has room for them.
    allowStaleOnFetchRejection: true,
    async fetchMethod() {
      const client = new LambdaClient({ requestHandler: { requestTimeout: 3000, throwOnRequestTimeout: true } });
      const { AccountLimit } = await client.send(new GetAccountSettingsCommand({})).finally(() => client.destroy());
      return z.int().parse(AccountLimit?.UnreservedConcurrentExecutions);
    },
  });
  return () => cache.forceFetch('quota');
}
