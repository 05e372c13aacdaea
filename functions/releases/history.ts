import { deflateRawSync, inflateRawSync } from 'node:zlib';
import { FILE_KINDS, type FileKind } from '../../core/engine/task-files.ts';
import type { BeginRelease, FinishRelease } from '../../core/protocol/releases.ts';
import type { Stack, StackFile } from '../../core/protocol/stacks.ts';
import { ApiError, badRequest } from '../http/errors.ts';
import { checkFileName } from '../secrets/check.ts';
import { discardValue, readValue, withDeposit } from '../secrets/vault.ts';
import { services } from '../services/records.ts';
import { servicesOfStack } from '../services/stack-index.ts';
import { nameKey } from '../store/names.ts';
import { type Commit, retrying, type Stored, values } from '../store/store.ts';
import type { ReleasesContext } from './context.ts';
import { hasServices, surplusOf } from './decide.ts';
import { type ReleasedFile, releaseKey, releasesOf, type StoredRelease } from './records.ts';
import { type Holder, readCounted, requireLock, requireRelease } from './stack-record.ts';

/** A release's record names each of these, and must fit one item. */
const MAX_SERVICES = 500;
const MAX_FILES = 1000;
const MAX_MESSAGE_LENGTH = 4096;

type Contents = Pick<BeginRelease, 'Stack' | 'Steps'>;

const filesIn = (stack: Stack, kind: FileKind): StackFile[] => (kind === 'secret' ? stack.Secrets : stack.Configs);

export function beginRelease(context: ReleasesContext, holder: Holder, request: BeginRelease): Promise<StoredRelease> {
  const { store, clock } = context;
  checkStack(request.Stack);
  return withDeposit(context, packed(request), ({ id, adopt }) =>
    retrying(context, async () => {
      const { stored, lock, renew } = await requireLock(context, holder);
      if (lock.release !== undefined) return (await readCounted(context, holder.stack, lock.release)).value;
      const release: StoredRelease = {
        number: stored.value.lastRelease + 1,
        createdAt: clock.now(),
        token: lock.token,
        outcome: 'deploying',
        rollbackTo: request.RollbackTo,
        images: imagesOf(request.Stack),
        files: await filesAtStart(context, request),
        contents: id,
      };
      const commit = store.begin();
      commit.create(releaseKey(holder.stack, release.number), release);
      adopt(commit);
      renew(commit, release.number);
      await trim(context, commit, holder.stack, release);
      await commit.apply();
      return release;
    }),
  );
}

export async function finishRelease(
  context: ReleasesContext,
  holder: Holder,
  request: FinishRelease,
): Promise<StoredRelease> {
  const { release, renew } = await requireRelease(context, holder);
  if (release.value.outcome === request.Outcome) return release.value;
  requireUnfinished(release.value);
  const finished = await ended(context, release.value, request);
  const commit = context.store.begin();
  commit.update(release, finished);
  renew(commit);
  await trim(context, commit, holder.stack, finished);
  await commit.apply();
  return finished;
}

export function requireUnfinished({ number, outcome }: StoredRelease): void {
  if (outcome !== 'deploying') throw new ApiError(409, `release ${number} has already ended as ${outcome}`);
}

/** With the IDs of the files that it created through the Engine API. */
export async function ended(
  context: ReleasesContext,
  release: StoredRelease,
  { Outcome, Message }: FinishRelease,
): Promise<StoredRelease> {
  const files = await withCurrentIds(context, release.files, ({ isNew }) => isNew === true);
  return { ...release, files, outcome: Outcome, message: Message?.slice(0, MAX_MESSAGE_LENGTH) };
}

export function dropRelease(commit: Commit, release: Stored<StoredRelease>): void {
  commit.delete(release);
  discardValue(commit, release.value.contents);
}

async function trim({ store }: ReleasesContext, commit: Commit, stack: string, latest: StoredRelease): Promise<void> {
  const earlier = (await store.list(releasesOf(stack))).filter(({ value }) => value.number < latest.number);
  const surplus = surplusOf([...values(earlier), latest]);
  for (const release of earlier) if (surplus.includes(release.value.number)) dropRelease(commit, release);
}

function checkStack({ Services, Secrets, Configs }: Stack): void {
  if (Services.length > MAX_SERVICES || Secrets.length + Configs.length > MAX_FILES) {
    throw badRequest(`a stack may have up to ${MAX_SERVICES} services and ${MAX_FILES} secrets and configs; split it`);
  }
  for (const { Name } of [...Secrets, ...Configs]) checkFileName(Name);
}

function imagesOf({ Services }: Stack): Record<string, string> {
  return Object.fromEntries(
    Services.map(({ Spec }) => [Spec.Name ?? '', Spec.TaskTemplate?.ContainerSpec?.Image ?? '']),
  );
}

/** What has the name now is this release's version only if no step is to replace it. */
function filesAtStart(context: ReleasesContext, { Stack, Steps }: Contents): Promise<ReleasedFile[]> {
  const actions = new Map(Steps.map(({ Kind, Name, Action }) => [`${Kind} ${Name}`, Action]));
  const actionOf = (kind: FileKind, name: string): string | undefined => actions.get(`${kind} ${name}`);
  const files = FILE_KINDS.flatMap((kind) =>
    filesIn(Stack, kind).map(
      ({ Name: name, ID: id }): ReleasedFile => ({
        kind,
        name,
        id,
        isNew: actionOf(kind, name) === 'create' || undefined,
      }),
    ),
  );
  return withCurrentIds(context, files, ({ kind, name, isNew }) => !isNew && actionOf(kind, name) !== 'rotate');
}

async function withCurrentIds(
  { store }: ReleasesContext,
  files: ReleasedFile[],
  isCurrent: (file: ReleasedFile) => boolean,
): Promise<ReleasedFile[]> {
  const wanted = files.filter((file) => file.id === undefined && isCurrent(file));
  const found = await store.getMany(wanted.map(({ kind, name }) => nameKey(kind, name)));
  const ids = new Map(wanted.map((file, at) => [file, found[at]?.value]));
  return files.map((file) => ({ ...file, id: file.id ?? ids.get(file) }));
}

function withFiles(stack: Stack, change: (file: StackFile, kind: FileKind) => StackFile): Stack {
  const changed = (kind: FileKind): StackFile[] => filesIn(stack, kind).map((file) => change(file, kind));
  return { ...stack, Secrets: changed('secret'), Configs: changed('config') };
}

/** A hash would let a reader test guesses at a secret. */
function packed({ Stack, Steps }: Contents): Buffer {
  return deflateRawSync(JSON.stringify({ Stack: withFiles(Stack, ({ Sha256: _, ...file }) => file), Steps }));
}

export async function readContents(context: ReleasesContext, { contents, files }: StoredRelease): Promise<Contents> {
  const { Stack, Steps }: Contents = JSON.parse(inflateRawSync(await readValue(context, contents)).toString());
  const ids = new Map(files.map(({ kind, name, id }) => [`${kind} ${name}`, id]));
  return { Stack: withFiles(Stack, (file, kind) => ({ ...file, ID: ids.get(`${kind} ${file.Name}`) })), Steps };
}

/** A history goes with the stack's last service. It cannot be had back, so the index's word is not taken for that. */
export async function isDeployed(context: ReleasesContext, stack: string): Promise<boolean> {
  return (
    hasServices(stack, await servicesOfStack(context, stack)) ||
    hasServices(stack, values(await context.store.list(services)))
  );
}
