import { z } from 'zod';
import { STACK_LABEL } from '../../core/protocol/stacks.ts';
import { isDefined } from '../../core/util/collections.ts';
import type { ClusterContext } from '../cluster/context.ts';
import { defineController } from '../runtime/controller.ts';
import { type Commit, type Store, values } from '../store/store.ts';
import { handleOf } from '../tasks/ids.ts';
import { readServices } from './orchestrator/resync.ts';
import { type Service, services, stackServices } from './records.ts';
import { isStackName, stackOf } from './stack.ts';

// Finds a stack's services without reading the others. An entry is written in its service's commits, and lasts as long
// as the service's record. Earlier releases write no entries, so the sweep makes up for them.

/** A label may be any text, and only one that is fit for a key is indexed. */
function entryOf(service: Service | undefined): string | undefined {
  const stack = stackOf(service);
  return service && stack !== undefined && isStackName(stack) ? `${stack}/${handleOf(service.id)}` : undefined;
}

const handleIn = (entry: string): string => entry.slice(entry.indexOf('/') + 1);

/** Call it in each commit that creates or deletes a service's record, or may change its labels. */
export function reindex(commit: Commit, before: Service | undefined, after: Service | undefined): void {
  const [from, to] = [entryOf(before), entryOf(after)];
  if (from === to) return;
  if (from !== undefined) commit.clear(stackServices.at(from));
  if (to !== undefined) commit.overwrite(stackServices.at(to), true);
}

/** With those that are being removed. */
export async function servicesOfStack({ store, cluster }: ClusterContext, stack: string): Promise<Service[]> {
  const isIndexed = isStackName(stack) && (await cluster.recent()).indexesStacks;
  const found = isIndexed ? await readIndexed(store, stack) : values(await store.list(services));
  return found.filter((service) => stackOf(service) === stack);
}

async function readIndexed(store: Store, stack: string): Promise<Service[]> {
  const entries = await store.list(stackServices.startingWith(`${stack}/`));
  return values((await store.getMany(entries.map(({ ref }) => services.at(handleIn(ref.sk))))).filter(isDefined));
}

/** The stack that a list's `label` filters ask for, if any. */
export function stackAmong(labelFilters: string[]): string | undefined {
  const prefix = `${STACK_LABEL}=`;
  return labelFilters.find((filter) => filter.startsWith(prefix))?.slice(prefix.length) || undefined;
}

/** Mends one entry. With none, it notes that the sweep has found the index whole, so that it can be relied on. */
export const stackIndexController = defineController({
  name: 'index',
  key: z.object({ entry: z.string().optional() }),
  watches: [],
  async resync({ store, cluster }: ClusterContext, { once }) {
    const wanted = new Set((await once(readServices)).flatMap(({ service }) => entryOf(service.value) ?? []));
    if (wanted.size === 0) return [];
    const held = new Set((await store.list(stackServices)).map(({ ref }) => ref.sk));
    const wrong = [...wanted, ...held].filter((entry) => wanted.has(entry) !== held.has(entry));
    if (wrong.length > 0) return wrong.map((entry) => ({ entry }));
    return (await cluster.recent()).indexesStacks ? [] : [{}];
  },
  async reconcile({ store, cluster }: ClusterContext, { entry }) {
    if (entry === undefined) {
      const stored = await cluster.read();
      if (!stored.value.indexesStacks) {
        await store.write((commit) => commit.update(stored, { ...stored.value, indexesStacks: true }));
      }
      return {};
    }
    const [key, serviceKey] = [stackServices.at(entry), services.at(handleIn(entry))];
    const [held, service] = await Promise.all([store.get(key), store.get(serviceKey)]);
    const isWanted = entryOf(service?.value) === entry;
    if (isWanted === (held !== undefined)) return {};
    await store.write((commit) => {
      commit.check(serviceKey, service);
      if (isWanted) commit.overwrite(key, true);
      else commit.clear(key);
    });
    return {};
  },
});
