import { isDefined, unique } from '../../core/util/collections.ts';
import { tokens } from '../access/records.ts';
import { scopeOf } from '../access/scope.ts';
import type { Call } from '../http/route.ts';
import { listNetworks } from '../networks/find.ts';
import { files, type StoredFile } from '../secrets/records.ts';
import type { ServicesContext } from '../services/context.ts';
import { services } from '../services/records.ts';
import type { Partition } from '../store/partition.ts';
import { values } from '../store/store.ts';
import { volumes } from '../volumes/records.ts';
import type { Held, Holdings } from './holdings.ts';
import { stackIn } from './labels.ts';

type Owned = Pick<StoredFile, 'id' | 'name' | 'labels' | 'retiredFrom'>;

/** An earlier version of a stack's file has lost the label, and is still the stack's. */
const held = ({ id, name, labels, retiredFrom }: Owned): Held => ({ id, name, stack: stackIn(labels) ?? retiredFrom });

/** One query for each kind of object. Undefined, with nothing read, for a caller who has no scope. */
export async function readHoldings(context: ServicesContext, c: Call): Promise<Holdings | undefined> {
  const scope = scopeOf(c.get('principal'));
  if (!scope) return undefined;
  const all = async <T>(partition: Partition<T>): Promise<T[]> => values(await context.store.list(partition));
  const [stored, networks, clusterVolumes, secrets, configs, issued] = await Promise.all([
    all(services),
    listNetworks(context),
    all(volumes),
    all(files('secret')),
    all(files('config')),
    all(tokens),
  ]);
  const live = stored.filter(({ removed }) => !removed);
  const objects = {
    network: networks.map(held),
    volume: clusterVolumes.flatMap((each) => (each.removed ? [] : { ...held(each), group: each.spec.Group })),
    secret: secrets.map(held),
    config: configs.map(held),
  };
  const stacks = [
    ...live.map(({ spec }) => stackIn(spec.Labels)),
    ...Object.values(objects).flatMap((list) => list.map(({ stack }) => stack)),
    ...issued.flatMap((token) => token.scope?.stacks ?? []),
  ];
  const rivals = unique(stacks.filter(isDefined)).filter((stack) => !scope.stacks.includes(stack));
  return { scope, rivals, services: live, ...objects };
}
