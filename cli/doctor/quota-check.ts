import { QUOTA_PROBE, Quota } from '../../core/protocol/probe.ts';
import { NEEDED_QUOTA } from '../../core/util/concurrency.ts';
import { call, type RemoteCluster } from '../client/cluster.ts';
import type { Check } from './http-checks.ts';

/** The API reads the quota, so whoever runs this needs no AWS credentials. */
export function quotaCheck(cluster: RemoteCluster): Check {
  return {
    claim: "Lambda's quota of concurrency leaves room for heartbeats",
    advice: 'Raise "Concurrent executions" (L-B99A9384) in the Service Quotas of this account and region.',
    async run() {
      const { concurrency, streams } = await call(cluster, { path: QUOTA_PROBE }, Quota);
      if (concurrency < NEEDED_QUOTA) throw new Error(`It is ${concurrency}, and a cluster needs ${NEEDED_QUOTA}.`);
      return `It is ${concurrency}, so ${streams} followed logs, event streams and commands may run at once.`;
    },
  };
}
