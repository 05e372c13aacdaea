import type { SimCluster } from '../sim/cluster.ts';
import type { Weather } from './weather.ts';

async function drain({ docker, nodes }: SimCluster, weather: Weather): Promise<unknown> {
  const busy = nodes.filter(({ engine }) => engine.running().length > 0);
  return docker.ok('POST', `/starling/nodes/${weather.pick(busy.length > 0 ? busy : nodes).id}/drain`);
}

/** Cancels a drain or brings a node back, and then evens the cluster out. */
async function reopen({ docker }: SimCluster, weather: Weather): Promise<unknown> {
  const closed = (await docker.get('/nodes')).filter(({ Spec }) => Spec.Availability !== 'active');
  if (closed.length > 0) await docker.updateNode(weather.pick(closed).ID, { Availability: 'active' });
  return docker.ok('POST', '/starling/rebalance', {});
}

/** What operators do to move tasks that are well. */
export const MOVES = [drain, drain, reopen, reopen];
