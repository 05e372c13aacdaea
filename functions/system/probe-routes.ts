import { PROBES, type Probe, type Quota } from '../../core/protocol/probe.ts';
import { streamLimitAt } from '../../core/util/concurrency.ts';
import { randomId } from '../../core/util/ids.ts';
import { messageOf } from '../../core/util/log.ts';
import { ApiError } from '../http/errors.ts';
import { type Route, route } from '../http/route.ts';
import type { NodesContext } from '../nodes/context.ts';
import { probes } from './probe-controller.ts';

/** For a probe whose doctor did not live to delete it. */
const LIFETIME_MS = 600_000;

export function probeRoutes({ store, queues, clock, random, concurrencyQuota }: NodesContext): Route[] {
  return [
    route('GET', `${PROBES}/empty`, 'probe.read', (c) => c.body(null, 200)),
    route('GET', `${PROBES}/quota`, 'probe.read', async (c) => {
      if (!concurrencyQuota) throw new ApiError(404, 'only a cluster on AWS has a quota of concurrency');
      const concurrency = await concurrencyQuota().catch((error: unknown) => {
        throw new ApiError(502, `Lambda did not tell the quota: ${messageOf(error)}`);
      });
      return c.json({ concurrency, streams: streamLimitAt(concurrency) } satisfies Quota);
    }),
    route('POST', PROBES, 'probe.create', async (c) => {
      const id = randomId(random);
      // The record comes first, because its end is what deletes the queue.
      await store.write((commit) => commit.overwrite(probes.at(id), true, clock.now() + LIFETIME_MS));
      const probe: Probe = { id, queue: await queues.open(id) };
      return c.json(probe, 201);
    }),
    route('DELETE', `${PROBES}/:id{[0-9a-z]{25}}`, 'probe.remove', async (c) => {
      await store.write((commit) => commit.clear(probes.at(c.req.param('id'))));
      return c.body(null, 204);
    }),
  ];
}
