import type { ServiceSpec } from '../../../core/engine/service-spec.ts';
import type { SimCluster } from '../sim/cluster.ts';
import { serviceSpec } from '../sim/docker.ts';
import type { Weather } from './weather.ts';

const NAME = 'timed';
const PERIODS = { '*/10 * * * * *': 10_000, '*/30 * * * * *': 30_000 };

export const periodOf = ({ Labels }: ServiceSpec): number | undefined => PERIODS[Labels?.['starling.cron']];

const someSchedule = (weather: Weather) => ({
  'starling.cron': weather.pick(Object.keys(PERIODS)),
  'starling.cron.overlap': weather.pick(['skip', 'replace']),
});

export function createScheduledJob({ docker }: SimCluster, weather: Weather): Promise<unknown> {
  const Mode = weather.pick([{ ReplicatedJob: { MaxConcurrent: 1, TotalCompletions: 2 } }, { GlobalJob: {} }]);
  const spec = serviceSpec(NAME, { Mode, image: 'job:1', EndpointSpec: {}, Labels: someSchedule(weather) });
  return docker.ok('POST', '/services/create', spec);
}

/** The moves that edit any service also redeploy this one, and take its schedule away. */
export const SCHEDULE_MOVES = [
  createScheduledJob,
  ({ docker }: SimCluster, weather: Weather) =>
    docker.update(NAME, (spec) => Object.assign(spec, { Labels: someSchedule(weather) })),
  ({ docker }: SimCluster) => docker.rollBack(NAME),
];

/** A cluster with a schedule never comes to rest. */
export async function removeScheduledJob({ docker }: SimCluster): Promise<void> {
  await docker.call('DELETE', `/services/${NAME}`);
}
