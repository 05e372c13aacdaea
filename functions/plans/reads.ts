import { createHash } from 'node:crypto';
import pLimit from 'p-limit';
import type { Stack, StackFile } from '../../core/protocol/stacks.ts';
import { sum } from '../../core/util/collections.ts';
import { readSurroundings } from '../diagnosis/reads.ts';
import { predefinedNetworks } from '../networks/find.ts';
import { networks } from '../networks/records.ts';
import { files, type StoredFile } from '../secrets/records.ts';
import { readValue } from '../secrets/vault.ts';
import type { ServicesContext } from '../services/context.ts';
import { isJob, modeOf } from '../services/mode.ts';
import { type Group, groups, type Service, serviceCounts, services } from '../services/records.ts';
import { isPaused } from '../services/runs.ts';
import type { Partition } from '../store/partition.ts';
import { type Store, values } from '../store/store.ts';
import { handleOf } from '../tasks/ids.ts';
import { PARALLEL_QUERIES } from '../tasks/reads.ts';
import { volumes } from '../volumes/records.ts';
import { isOfStack, named, type Present } from './present.ts';

/** One query for each kind of object, and one more for each value, each unfinished job and each paused update. */
export async function readPresent(context: ServicesContext, name: string, stack: Stack): Promise<Present> {
  const all = async <T>(partition: Partition<T>): Promise<T[]> => values(await context.store.list(partition));
  const [stored, overlays, predefined, clusterVolumes, secret, config, { hosts }] = await Promise.all([
    all(services),
    all(networks),
    predefinedNetworks(context),
    all(volumes),
    all(files('secret')),
    all(files('config')),
    readSurroundings(context),
  ]);
  const live = stored.filter(({ removed }) => !removed);
  const own = live.filter(({ spec }) => isOfStack(name, spec.Labels));
  const jobs = own.filter(({ spec, onDemand }) => isJob(modeOf(spec)) && !onDemand);
  const toCompare = (wanted: StackFile[], held: StoredFile[]): StoredFile[] =>
    wanted
      .flatMap(({ Name, Sha256 }) => (Sha256 && named(held, Name)) || [])
      .filter(({ labels }) => isOfStack(name, labels));
  const [failedJobs, outdated, hashes] = await Promise.all([
    failedAmong(context.store, jobs),
    outdatedSlots(context.store, own.filter(isPaused)),
    hashesOf(context, [...toCompare(stack.Secrets, secret), ...toCompare(stack.Configs, config)]),
  ]);
  return {
    services: live,
    failedJobs,
    outdated,
    networks: overlays,
    predefinedNetworks: predefined,
    addressPool: context.settings.addressPool,
    volumes: clusterVolumes.filter(({ removed }) => !removed),
    files: { secret, config },
    hashes,
    hosts,
  };
}

async function hashesOf(context: ServicesContext, stored: StoredFile[]): Promise<Map<string, string>> {
  const entryOf = async ({ id }: StoredFile): Promise<[string, string]> => {
    const value = await readValue(context, id);
    return [id, createHash('sha256').update(value).digest('hex')];
  };
  return new Map(await pLimit(PARALLEL_QUERIES).map(stored, entryOf));
}

const groupsOf = async (store: Store, id: string): Promise<Group[]> => values(await store.list(groups(handleOf(id))));

async function outdatedSlots(store: Store, paused: Service[]): Promise<Map<string, number>> {
  const waiting = ({ status }: Group): number => (status ? status.outdated.length + status.disrupted.length : 0);
  const entryOf = async ({ id }: Service): Promise<[string, number]> => [id, sum(await groupsOf(store, id), waiting)];
  return new Map(await pLimit(PARALLEL_QUERIES).map(paused, entryOf));
}

/** The counters clear a job that has completed. Only its groups can tell one that failed from one that still runs. */
async function failedAmong(store: Store, jobs: Service[]): Promise<Set<string>> {
  const counts = await store.getMany(jobs.map(({ id }) => serviceCounts.at(handleOf(id))));
  const doubtful = jobs.filter(
    ({ spec }, at) => (counts[at]?.value.completed ?? 0) !== spec.Mode?.ReplicatedJob?.TotalCompletions,
  );
  const failed = await pLimit(PARALLEL_QUERIES).map(doubtful, async ({ id, run }) => {
    const gaveUp = ({ status, counts }: Group): boolean => status?.run === run && status.finished > counts.completed;
    return (await groupsOf(store, id)).some(gaveUp) ? [id] : [];
  });
  return new Set(failed.flat());
}
