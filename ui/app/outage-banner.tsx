import { CloudOff } from 'lucide-preact';
import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { isOutage } from '../api/client.ts';
import { queryClient, WHOAMI } from '../api/queries.ts';
import { Ago } from '../components/time.tsx';

/** While a view's reads fail: when the oldest data on show was read, or 0 if there is none. */
function staleSince(): number | undefined {
  const views = queryClient.getQueryCache().findAll({ type: 'active', predicate: (q) => q.queryKey[0] !== WHOAMI });
  const failing = views.filter(({ state }) => state.error && isOutage(state.error));
  if (failing.length === 0) return undefined;
  const times = failing.map(({ state }) => state.dataUpdatedAt).filter(Boolean);
  return times.length > 0 ? Math.min(...times) : 0;
}

export function OutageBanner(): VNode {
  const [since, setSince] = useState<number>();
  useEffect(() => queryClient.getQueryCache().subscribe(() => setSince(staleSince())), []);
  return (
    <div role="status" class="outage">
      {since !== undefined && (
        <p class="notice warning">
          <CloudOff />
          <span>
            <strong>The control plane is out of reach.</strong>{' '}
            {since > 0 && (
              <>
                What you see was read <Ago at={since} />.{' '}
              </>
            )}
            This page keeps trying.
          </span>
        </p>
      )}
    </div>
  );
}
