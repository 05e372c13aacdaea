import { deepStrictEqual } from 'node:assert';
import type { Service } from '../../../functions/services/records.ts';
import type { SimCluster } from '../sim/cluster.ts';
import { autoscaled, type Load } from '../sim/load.ts';
import { boundsOf, countOf } from './autoscale-checker.ts';
import type { Records } from './records.ts';
import type { Weather } from './weather.ts';

/** Time for new tasks to be measured, and for the autoscaler to look. */
const SECONDS_TO_RISE = 75;
const SECONDS_TO_FALL = 400;

/** Gives a service new bounds and the cluster a new load, which sometimes lasts long enough to act on. */
export async function autoscaleSomething({ docker, clock }: SimCluster, weather: Weather, load: Load): Promise<void> {
  const service = weather.pick((await docker.get('/services')).filter(({ Spec }) => Spec.Mode.Replicated));
  if (!service) return;
  const min = 1 + weather.random(3);
  const { Labels, TaskTemplate } = autoscaled(min, min + weather.random(8));
  load.milliCpus = weather.pick([0, 120, 300, 2000]);
  await docker.update(service.ID, (spec) => {
    Object.assign(spec.Labels, Labels);
    Object.assign(spec.TaskTemplate, TaskTemplate);
  });
  if (weather.strikes(2)) await clock.advance(SECONDS_TO_RISE * 1000);
}

/** A peak, a lull that one node cannot measure, and then one that must bring each service down to its minimum. */
export async function ebb(cluster: SimCluster, weather: Weather, load: Load, records: Records): Promise<void> {
  const services = () => records.all<Service>('services').filter(boundsOf);
  if (services().length === 0) return;
  load.milliCpus = 300;
  await cluster.advance(SECONDS_TO_RISE);
  load.milliCpus = 0;
  load.blind.set(weather.pick(cluster.nodes).id, cluster.clock.now());
  await cluster.advance(SECONDS_TO_FALL);
  load.blind.clear();

  const isFree = ({ spec, updateStatus }: Service) =>
    (updateStatus?.state ?? 'completed').endsWith('completed') && cluster.running(spec.Name).length > 0;
  const above = () => services().filter((service) => isFree(service) && countOf(service) > boundsOf(service).min);
  // One service's fall can make room for another's update, whose own fall comes after that.
  for (let round = 0; round < 3 && above().length > 0; round++) await cluster.advance(SECONDS_TO_FALL);
  deepStrictEqual(above(), [], 'an idle service stays above its minimum');
}
