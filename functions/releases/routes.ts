import { FILE_KINDS } from '../../core/engine/task-files.ts';
import {
  BeginRelease,
  FinishRelease,
  type Lock,
  type Release,
  type ReleaseDetail,
  type Rotated,
  Rotation,
} from '../../core/protocol/releases.ts';
import { confineRelease, confineRotation } from '../confinement/confine.ts';
import type { Principal } from '../http/action.ts';
import { readStrictBody } from '../http/body.ts';
import { ApiError, badRequest } from '../http/errors.ts';
import { isId } from '../http/lookup.ts';
import { type Call, objectRoute, type Route } from '../http/route.ts';
import { stackSubject } from '../http/subject.ts';
import { timeOf } from '../http/views.ts';
import { isStackName } from '../services/stack.ts';
import { retrying, values } from '../store/store.ts';
import type { ReleasesContext } from './context.ts';
import { outcomeOf } from './decide.ts';
import { beginRelease, finishRelease, readContents } from './history.ts';
import { releaseLock, renewLock, takeLock } from './lock.ts';
import { releasesOf, type StoredRelease, stacks } from './records.ts';
import { retireFile, rotateFile } from './rotation.ts';
import type { Holder } from './stack-record.ts';

const STACK = '/starling/stacks/:stack';
const LOCK = `${STACK}/locks/:lock`;

export function releaseRoutes(context: ReleasesContext): Route[] {
  return [
    objectRoute('GET', `${STACK}/releases`, 'stack.read', async (c) =>
      c.json((await readHistory(context, stackIn(c))).map(releaseView)),
    ),
    objectRoute('GET', `${STACK}/releases/:number`, 'stack.read', (c) =>
      retrying(context, async () => c.json(await readDetail(context, stackIn(c), c.req.param('number')))),
    ),
    objectRoute('PUT', LOCK, 'stack.deploy', async (c) => {
      await retrying(context, () => takeLock(context, holderIn(c), nameOf(c.get('principal'))));
      const last = (await readHistory(context, stackIn(c))).at(-1);
      return c.json({ LastRelease: last && releaseView(last) } satisfies Lock);
    }),
    objectRoute('POST', `${LOCK}/renew`, 'stack.deploy', async (c) => {
      await retrying(context, () => renewLock(context, holderIn(c)));
      return c.body(null, 204);
    }),
    objectRoute('DELETE', LOCK, 'stack.deploy', async (c) => {
      await retrying(context, () => releaseLock(context, holderIn(c)));
      return c.body(null, 204);
    }),
    objectRoute('POST', `${LOCK}/release`, 'stack.deploy', async (c) => {
      const holder = holderIn(c);
      const request = await confineRelease(context, c, await readStrictBody(c.req, BeginRelease));
      return c.json(releaseView(await beginRelease(context, holder, request)));
    }),
    objectRoute('POST', `${LOCK}/release/finish`, 'stack.deploy', async (c) => {
      const request = await readStrictBody(c.req, FinishRelease);
      return c.json(releaseView(await retrying(context, () => finishRelease(context, holderIn(c), request))));
    }),
    ...FILE_KINDS.flatMap((kind) => [
      objectRoute('POST', `${LOCK}/release/${kind}s`, 'stack.deploy', async (c) => {
        const rotation = await readStrictBody(c.req, Rotation);
        const target = { ...holderIn(c), kind, name: rotation.Name };
        c.var.admit({ kind, name: target.name, stack: target.stack });
        await confineRotation(context, c, target, rotation);
        const ID = await rotateFile(context, target, rotation);
        return c.json({ ID } satisfies Rotated);
      }),
      objectRoute('DELETE', `${LOCK}/release/${kind}s/:name`, 'stack.deploy', async (c) => {
        await retrying(context, () => retireFile(context, { ...holderIn(c), kind, name: c.req.param('name') }));
        return c.body(null, 204);
      }),
    ]),
  ];
}

/** Every route here gets its stack through this, which admits it. */
function stackIn(c: Call): string {
  const stack = c.req.param('stack') ?? '';
  c.var.admit(stackSubject(stack));
  if (isStackName(stack)) return stack;
  throw badRequest("a stack's name is up to 63 letters, digits, '_', '.' and '-', and starts with a letter or a digit");
}

function holderIn(c: Call): Holder {
  const lockId = c.req.param('lock') ?? '';
  if (!isId(lockId)) throw badRequest("a lock's ID is 25 lower-case letters and digits");
  return { stack: stackIn(c), lockId };
}

function nameOf(principal: Principal): string {
  if (principal.kind === 'operator') return principal.name;
  return principal.kind === 'node' ? `node ${principal.id}` : 'local socket';
}

/** Oldest first, each with its outcome as of now. */
async function readHistory({ store, clock }: ReleasesContext, name: string): Promise<StoredRelease[]> {
  const stack = await store.get(stacks.at(name));
  if (!stack) return [];
  const now = clock.now();
  const history = values(await store.list(releasesOf(name)));
  return history.map((release) => ({ ...release, outcome: outcomeOf(release, stack.value, now) }));
}

async function readDetail(context: ReleasesContext, stack: string, number: string): Promise<ReleaseDetail> {
  const release = (await readHistory(context, stack)).find((each) => `${each.number}` === number);
  if (!release) {
    throw new ApiError(404, `stack ${stack} has no release ${number}; \`starling history ${stack}\` lists those kept`);
  }
  return { ...releaseView(release), ...(await readContents(context, release)) };
}

export function releaseView({
  number,
  createdAt,
  token,
  outcome,
  message,
  rollbackTo,
  images,
}: StoredRelease): Release {
  return {
    Number: number,
    CreatedAt: timeOf(createdAt),
    Token: token,
    Outcome: outcome,
    Message: message,
    RollbackTo: rollbackTo,
    Images: images,
  };
}
