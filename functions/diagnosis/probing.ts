import { isDefined, unique } from '../../core/util/collections.ts';
import { networks } from '../networks/records.ts';
import { checkNetwork } from '../paths/check.ts';
import type { ServicesContext } from '../services/context.ts';
import { values } from '../store/store.ts';
import { crossedBy, homesOf } from './paths.ts';
import { withPaths } from './reads.ts';
import type { ServiceState } from './state.ts';

// For someone who has asked what is wrong, and will wait a few seconds. Nothing else starts a check by itself.

const MOST_NETWORKS = 8;

/** Checks the networks that the service's tasks are on. */
export async function probeService(context: ServicesContext, state: ServiceState): Promise<void> {
  const [homes, ids] = [homesOf(state), crossedBy(state.service)];
  if (homes.length > 0 && state.nodes.size > 1) await checkSome(context, ids, homes);
}

/** Checks again the networks that were last found broken, so that each fault is confirmed or forgotten. */
export async function reprobed(context: ServicesContext, states: ServiceState[]): Promise<ServiceState[]> {
  const broken = states.flatMap(({ brokenPaths = [] }) => brokenPaths).sort((a, b) => a.checkedAt - b.checkedAt);
  if (broken.length === 0) return states;
  await checkSome(context, unique(broken.map(({ networkId }) => networkId)));
  return withPaths(context, states);
}

async function checkSome(context: ServicesContext, networkIds: string[], preferred?: string[]): Promise<void> {
  const stored = await context.store.getMany(networkIds.slice(0, MOST_NETWORKS).map(networks.at));
  await Promise.all(values(stored.filter(isDefined)).map((network) => checkNetwork(context, network, preferred)));
}
