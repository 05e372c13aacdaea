import { z } from 'zod';
import type { ServiceSpec } from '../../core/engine/service-spec.ts';
import { type FileKind, fileReferences } from '../../core/engine/task-files.ts';
import type { ServiceProgress } from '../../core/protocol/progress.ts';
import { Rotated } from '../../core/protocol/releases.ts';
import { specToSend } from '../../core/protocol/stack-specs.ts';
import type { Stack, Step } from '../../core/protocol/stacks.ts';
import { messageOf } from '../../core/util/log.ts';
import type { Route } from '../client/cluster.ts';
import { authHeader, imageOf } from './images.ts';
import type { HeldLock } from './lock.ts';
import type { Logins } from './logins.ts';
import { ask, Ignored, isRefusal, persist, type Session } from './session.ts';

const Written = z.object({ ID: z.string().optional(), Warnings: z.array(z.string()).nullish() });
const FoundService = z.object({ Spec: z.object({ TaskTemplate: z.object({ ForceUpdate: z.number() }) }) });
const FoundFile = z.object({
  ID: z.string(),
  Spec: z.object({ Name: z.string() }),
  Version: z.object({ Index: z.number() }),
});

/** A stack, with what it takes to make it. */
export interface Source {
  stack: Stack;
  /** By name. A release has none, since it names versions that the cluster has kept. */
  contents?: Record<FileKind, ReadonlyMap<string, Buffer>>;
  logins?: Logins;
}

/** Carries out a plan's steps, for as long as the lock is held. */
export class Writer {
  readonly #files = new Map<string, { id: string; name: string }>();

  constructor(
    private readonly session: Session,
    private readonly lock: HeldLock,
    private readonly source: Source,
  ) {}

  /** Any step but the writing of a service, which must wait for its turn. */
  async take(step: Step): Promise<void> {
    const { Kind, Name, Action } = step;
    if (Action === 'keep') return;
    try {
      if (Action === 'remove') await this.#remove(step);
      else if (Kind === 'secret' || Kind === 'config') await this.#writeFile(Kind, step);
      else await this.#create(step);
    } catch (error) {
      this.session.signal.throwIfAborted();
      throw new Error(`Cannot ${Action} ${Kind} ${Name}: ${messageOf(error)}`);
    }
  }

  /** One attempt, since a second could run a job twice. Gives the service's ID. */
  async writeService(name: string, current: ServiceProgress | undefined): Promise<string> {
    const { api, reporter } = this.session;
    const spec = this.source.stack.Services.find(({ Spec }) => Spec.Name === name)?.Spec ?? {};
    const path = current ? `/services/${current.ID}/update?version=${current.Version}` : '/services/create';
    const headers = authHeader(await this.source.logins?.(imageOf(spec)));
    const body = await this.#complete(spec, current?.ID);
    await this.lock.confirm();
    const { ID, Warnings } = await api.call({ method: 'POST', path, headers, body }, Written);
    for (const warning of Warnings ?? []) reporter.warn(`${name}: ${warning}`);
    return ID ?? current?.ID ?? '';
  }

  async #complete(spec: ServiceSpec, id: string | undefined): Promise<ServiceSpec> {
    for (const { kind, name } of fileReferences(spec.TaskTemplate?.ContainerSpec)) {
      const key = `${kind} ${name}`;
      if (this.#files.has(key)) continue;
      const { ID, Spec } = await this.#findFile(kind, name);
      this.#files.set(key, { id: ID, name: Spec.Name });
    }
    const current = id === undefined ? undefined : await ask(this.session, { path: `/services/${id}` }, FoundService);
    return specToSend(spec, current?.Spec, (kind, name) => this.#files.get(`${kind} ${name}`) ?? { id: '', name });
  }

  #findFile(kind: FileKind, name: string): Promise<z.infer<typeof FoundFile>> {
    return ask(this.session, { path: `/${kind}s/${encodeURIComponent(name)}` }, FoundFile);
  }

  async #writeFile(kind: FileKind, { Name, Action }: Step): Promise<void> {
    const { stack, contents } = this.source;
    const { Labels, Templating, ID } =
      (kind === 'secret' ? stack.Secrets : stack.Configs).find((file) => file.Name === Name) ?? {};
    if (Action === 'update') {
      const { ID: id, Version } = await this.#findFile(kind, Name);
      const path = `/${kind}s/${id}/update?version=${Version.Index}`;
      return this.#send({ method: 'POST', path, body: { Name, Labels } });
    }
    const body = { Name, Labels, Templating, ID, Data: contents?.[kind].get(Name)?.toString('base64') };
    await ask(this.session, { method: 'POST', path: `${this.lock.path}/release/${kind}s`, body }, Rotated);
  }

  #create({ Kind, Name }: Step): Promise<void> {
    const { Networks, Volumes } = this.source.stack;
    const body = (Kind === 'network' ? Networks : Volumes).find((each) => each.Name === Name);
    return this.#send({ method: 'POST', path: `/${Kind}s/create`, body }, 409);
  }

  #remove({ Kind, Name, ID = Name }: Step): Promise<void> {
    const isFile = Kind === 'secret' || Kind === 'config';
    const path = isFile ? `${this.lock.path}/release/${Kind}s/${encodeURIComponent(Name)}` : `/${Kind}s/${ID}`;
    return this.#send({ method: 'DELETE', path }, 404);
  }

  /** `doneStatus` is the refusal that a repeat gets if only the reply to the attempt before it was lost. */
  async #send(route: Route, doneStatus?: number): Promise<void> {
    let attempts = 0;
    await persist(this.session, async () => {
      await this.lock.confirm();
      attempts++;
      await this.session.api.call(route, Ignored).catch((error) => {
        if (attempts === 1 || doneStatus === undefined || !isRefusal(error, doneStatus)) throw error;
      });
    });
  }
}
