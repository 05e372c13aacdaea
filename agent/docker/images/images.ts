import { Readable } from 'node:stream';
import { isDefined } from '../../../core/util/collections.ts';
import type { Contribution, Dependency } from '../../contracts/dependency.ts';
import { containerSpecOf, optionsOf, type Task, TaskFailure } from '../../contracts/task.ts';
import { streamFrom } from '../../engine/engine.ts';
import { FetchFailure, retryFetch } from '../../engine/fetch-failure.ts';
import { unlessAborted } from '../../runtime/waiting.ts';
import { findArchive, loadedNames, readingArchive } from './archives.ts';
import { Collector } from './collector.ts';
import { engineImages, type ImageStore } from './engine-images.ts';
import type { FetchParts } from './fetch-parts.ts';
import { isPush, PushedImages } from './pushed.ts';
import { SharedFetches, type Want } from './shared-fetches.ts';
import { type Begin, LOAD_STALL_MS } from './transfers.ts';

const IMAGE_ID = /^(sha256:)?[0-9a-f]{64}$/;

/** Without a tag or a digest, the engine would pull every tag of the repository. */
export function pullReference(image: string): string {
  return /[:@][^/]*$/.test(image) ? image : `${image}:latest`;
}

/** Sees to it that a task's image is on the node, and that it goes some time after the last task that used it. */
export class Images implements Dependency {
  readonly isHeldUntilRemoved = true;
  readonly pushed: PushedImages;
  readonly #parts: FetchParts;
  readonly #images: ImageStore;
  readonly #collector: Collector;
  readonly #fetches: SharedFetches;
  /** For each name, the archive's version and the image's ID at its last load. */
  readonly #loaded = new Map<string, string>();
  readonly #looks = new Map<string, Promise<boolean>>();

  constructor(parts: FetchParts) {
    const { scope, engine, store, config } = parts;
    this.#parts = parts;
    this.#images = engineImages(engine);
    this.#collector = new Collector(scope, this.#images, store, config.gc);
    this.pushed = new PushedImages(parts, this.#images, this.#collector);
    this.#fetches = new SharedFetches(scope);
  }

  async prepare(task: Task, signal: AbortSignal): Promise<Contribution> {
    const image = containerSpecOf(task).Image;
    if (!image) throw new TaskFailure('the task names no image');
    await unlessAborted(this.#collector.hold(task.id, image), signal);
    const { load } = optionsOf(task);
    if (load === undefined) await this.#pullIfNeeded(task, image, signal);
    else await this.#load(load, image, { taskId: task.id, signal, isImpatient: false });
    return {};
  }

  async release(task: Task): Promise<void> {
    this.#fetches.leave(task.id);
    await this.#collector.release((taskId) => taskId === task.id);
  }

  releaseStrays(_nodeId: string, isKnown: (taskId: string) => boolean): Promise<void> {
    return this.#collector.release((holder) => !isPush(holder) && !isKnown(holder));
  }

  async #pullIfNeeded(task: Task, image: string, signal: AbortSignal): Promise<void> {
    const { scope, logins } = this.#parts;
    const { force_pull: isForced = false, auth, auth_soft_fail } = optionsOf(task);
    if (!isForced && (await unlessAborted(this.pushed.provides(image), signal))) return;
    const wasHere = await unlessAborted(this.#isHere(image), signal);
    if (IMAGE_ID.test(image)) {
      if (isForced) throw new TaskFailure('force_pull needs the name of an image; an ID cannot be pulled');
      if (wasHere) return;
      throw new TaskFailure(`No such image: ${image}`);
    }
    if (wasHere && image.includes('@') && !isForced) return;

    const canDoWithout = wasHere && !isForced;
    const want = { taskId: task.id, signal, isImpatient: canDoWithout };
    const query = { fromImage: pullReference(image) };
    const pull = (): Promise<void> =>
      logins.tryEach({ task, image, signal, auth, auth_soft_fail }, (login) =>
        this.#fetches.join(JSON.stringify([image, login]), want, (ending, onProgress) =>
          this.#collector.tracking(image, async () => {
            const begin: Begin = (abortSignal) =>
              streamFrom(this.#parts.engine, { method: 'POST', path: '/images/create', query, login, abortSignal });
            await this.#parts.transfers.follow(begin, ending, { onProgress });
            return [];
          }),
        ),
      );
    try {
      await (wasHere ? pull() : retryFetch(scope, signal, pull));
    } catch (error) {
      if (!(error instanceof FetchFailure)) throw error;
      const reason = error.message;
      if (isForced) throw new TaskFailure(`cannot pull ${image}, and force_pull is set: ${reason}`);
      const isHere = wasHere || (await this.#idOf(image, signal)) !== undefined;
      if (!isHere) throw new TaskFailure(`No such image: ${image}: ${reason}`);
      scope.log.info({ task: task.id, image, reason }, "image not pulled; using the node's copy");
    }
  }

  async #load(name: string, image: string, want: Want): Promise<void> {
    const { config, engine, transfers } = this.#parts;
    const archive = await findArchive(config.load_dir, name);
    if (this.#loaded.get(image) === `${archive.version} ${await this.#idOf(image, want.signal)}`) return;

    const load = (ending: AbortSignal): Promise<string> =>
      readingArchive(archive, (content) => {
        const begin: Begin = (abortSignal, onProgress) => {
          const file = Readable.from(content(onProgress));
          return streamFrom(engine, { method: 'POST', path: '/images/load', query: { quiet: 0 }, file, abortSignal });
        };
        return transfers.follow(begin, ending, { stallMs: LOAD_STALL_MS });
      });
    const work = (ending: AbortSignal): Promise<void> =>
      this.#collector.tracking(image, async () => loadedNames(await load(ending)));
    await this.#fetches.join(JSON.stringify([image, archive.version]), want, work).catch((error) => {
      throw error instanceof FetchFailure ? new TaskFailure(`cannot load ${name}: ${error.message}`) : error;
    });
    const id = await this.#idOf(image, want.signal);
    if (id === undefined) throw new TaskFailure(`No such image: ${image}: ${name} holds no image of that name`);
    this.#loaded.set(image, `${archive.version} ${id}`);
  }

  /** Tasks that arrive together share one look. */
  #isHere(image: string): Promise<boolean> {
    const look =
      this.#looks.get(image) ??
      this.#images
        .find(image)
        .then(isDefined)
        .finally(() => this.#looks.delete(image));
    this.#looks.set(image, look);
    return look;
  }

  async #idOf(image: string, signal: AbortSignal): Promise<string | undefined> {
    return (await unlessAborted(this.#images.find(image), signal))?.Id;
  }
}
