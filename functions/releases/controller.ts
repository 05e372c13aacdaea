import pLimit from 'p-limit';
import { z } from 'zod';
import type { TaskTemplate } from '../../core/engine/service-spec.ts';
import { FILE_KINDS, type FileKind, fileReferences } from '../../core/engine/task-files.ts';
import { isDefined, unique } from '../../core/util/collections.ts';
import { digest } from '../../core/util/ids.ts';
import { defineController, type Outcome, onChange } from '../runtime/controller.ts';
import { files, type StoredFile } from '../secrets/records.ts';
import { deleteFile } from '../secrets/writes.ts';
import { tasksOfServices } from '../services/reads.ts';
import { type Service, services } from '../services/records.ts';
import { isStackName, stackOf } from '../services/stack.ts';
import { type Stored, values } from '../store/store.ts';
import { handleOf } from '../tasks/ids.ts';
import { isLive } from '../tasks/ledger-entries.ts';
import { PARALLEL_QUERIES } from '../tasks/reads.ts';
import { revisions } from '../tasks/records.ts';
import type { ReleasesContext } from './context.ts';
import { liveLock } from './decide.ts';
import { dropRelease, isDeployed } from './history.ts';
import { releasesOf, type StackRecord, stacks } from './records.ts';
import { countStacks } from './stack-record.ts';

/** Watching tasks would cost every cluster something, so the few versions that wait for one are looked at again. */
const TASK_RECHECK_MS = 30_000;

interface Version {
  kind: FileKind;
  stored: Stored<StoredFile>;
}

/** Removes the history of a stack that has gone, and the earlier versions of files that nothing needs. */
export const stackController = defineController({
  name: 'stack',
  key: z.object({ stack: z.string() }),
  watches: [
    onChange(stacks, (before, after) => (after && before?.lock?.id !== after.lock?.id ? [{ stack: after.name }] : [])),
    onChange(services, (before, after) => {
      const stack = stackOf(before);
      const mayLetGo = before?.revision !== after?.revision || before?.run !== after?.run || after?.removed;
      return stack !== undefined && isStackName(stack) && mayLetGo ? [{ stack }] : [];
    }),
  ],
  async resync({ cluster, store }: ReleasesContext, { isDue }) {
    if (!(await cluster.recent()).stacks) return [];
    const names = values(await store.list(stacks)).map(({ name }) => name);
    return names.filter((name) => isDue(digest(name).slice(-4))).map((stack) => ({ stack }));
  },
  contendsFor: ({ stack }) => `stack ${stack}`,
  reconcile: tidyStack,
});

async function tidyStack(context: ReleasesContext, { stack: name }: { stack: string }): Promise<Outcome> {
  const { store, clock } = context;
  const stack = await store.get(stacks.at(name));
  if (!stack) return {};
  const lock = liveLock(stack.value, clock.now());
  if (lock) return { wakeAt: lock.until };

  const history = await store.list(releasesOf(name));
  if (history.length > 0 && !(await isDeployed(context, name))) {
    await store.write((commit) => {
      for (const release of history) dropRelease(commit, release);
      commit.update(stack, { name, lastRelease: 0 });
    });
    return tidyStack(context, { stack: name });
  }

  const versions = await earlierVersions(context, name);
  const released = new Set(history.flatMap(({ value }) => value.files.map(({ id }) => id)));
  const unreleased = versions.filter(({ stored }) => !released.has(stored.value.id));
  // Any service may name a version, whatever its stack.
  const all = unreleased.length > 0 ? values(await store.list(services)) : [];
  const named = new Set(all.flatMap(idsInSpecs));
  const unneeded = unreleased.filter(({ stored }) => !named.has(stored.value.id));
  const running = await idsInLiveTasks(context, all, unneeded);
  let left = versions.length;
  for (const version of unneeded) {
    if (!running.has(version.stored.value.id) && (await removeUnlessUsed(context, stack, version))) left--;
  }
  if (history.length === 0 && left === 0) await forgetStack(context, stack);
  return running.size > 0 ? { wakeAt: clock.now() + TASK_RECHECK_MS } : {};
}

async function earlierVersions({ store }: ReleasesContext, stack: string): Promise<Version[]> {
  const lists = FILE_KINDS.map(async (kind) => (await store.list(files(kind))).map((stored) => ({ kind, stored })));
  return (await Promise.all(lists)).flat().filter(({ stored }) => stored.value.retiredFrom === stack);
}

const idsIn = (template: TaskTemplate | undefined): string[] =>
  fileReferences(template?.ContainerSpec).map(({ id }) => id);

function idsInSpecs({ spec, previous, removed }: Service): string[] {
  return removed ? [] : [spec, previous?.spec].filter(isDefined).flatMap(({ TaskTemplate }) => idsIn(TaskTemplate));
}

/** Those of the versions that a task may still ask for. It reads only the tasks of services that have named one. */
async function idsInLiveTasks({ store }: ReleasesContext, all: Service[], versions: Version[]): Promise<Set<string>> {
  if (versions.length === 0) return new Set();
  const wanted = new Set(versions.map(({ stored }) => stored.value.id));
  const lists = await pLimit(PARALLEL_QUERIES).map(all, ({ id }) => store.list(revisions(handleOf(id))));
  const naming = values(lists.flat())
    .map((revision) => ({ ...revision, ids: idsIn(revision.template).filter((id) => wanted.has(id)) }))
    .filter(({ ids }) => ids.length > 0);
  const tasks = await tasksOfServices(store, unique(naming.map(({ serviceId }) => handleOf(serviceId))));
  const live = new Set(tasks.filter(isLive).map(({ revision }) => revision));
  return new Set(naming.flatMap(({ revision, ids }) => (live.has(revision) ? ids : [])));
}

/** The finders see volumes too, and fail the commit if a user turns up meanwhile. */
async function removeUnlessUsed(
  { store, usersOfFile }: ReleasesContext,
  stack: Stored<StackRecord>,
  { kind, stored }: Version,
): Promise<boolean> {
  const commit = store.begin();
  for (const find of usersOfFile) {
    if ((await find(store, { ...stored.value, kind }, commit)).names.length > 0) return false;
  }
  commit.check(stack.ref, stack);
  deleteFile(commit, kind, stored);
  await commit.apply();
  return true;
}

async function forgetStack(context: ReleasesContext, stack: Stored<StackRecord>): Promise<void> {
  const commit = context.store.begin();
  commit.delete(stack);
  await countStacks(context, commit, -1);
  await commit.apply();
}
