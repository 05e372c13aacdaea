import pLimit from 'p-limit';
import { z } from 'zod';
import { unique } from '../../../core/util/collections.ts';
import type { NodeConfig } from '../../config/schema.ts';
import { isRefusal } from '../../engine/engine.ts';
import { Reconciler } from '../../runtime/reconciler.ts';
import type { Scope } from '../../runtime/scope.ts';
import { readOrForget, type StateStore } from '../../runtime/state-store.ts';
import type { Image, ImageStore } from './engine-images.ts';

const LOOK_AGAIN_MS = 60_000;

const Ledger = z.object({
  /** The image that each task names. */
  holds: z.record(z.string(), z.string()),
  /** By ID, the images that the agent brought here, with the tags that it gave them. */
  fetched: z.record(z.string(), z.object({ tags: z.array(z.string()), idleSince: z.number().optional() })),
});
type Ledger = z.infer<typeof Ledger>;

interface Fetched {
  names: string[];
  /** What the node had when the fetch began. */
  before: Image[];
}

/** Knows which images the agent fetched and which tasks hold them, and removes those that have long been idle. */
export class Collector {
  readonly #scope: Scope;
  readonly #images: ImageStore;
  readonly #gc: NodeConfig['gc'];
  readonly #store: StateStore;
  readonly #saving: Reconciler;
  readonly #collecting: Reconciler;
  /** A hold and a removal never overlap. */
  readonly #alone = pLimit(1);
  /** Fetches that have ended, until the engine has said what came of them. */
  readonly #unsettled = new Set<Fetched>();
  #ledger: Ledger | undefined;

  constructor(scope: Scope, images: ImageStore, store: StateStore, gc: NodeConfig['gc']) {
    this.#scope = scope;
    this.#images = images;
    this.#gc = gc;
    this.#store = store;
    this.#saving = new Reconciler(scope, 'save the list of images', async () =>
      store.write('images', JSON.stringify(await this.#load())),
    );
    this.#collecting = new Reconciler(scope, 'remove unused images', () => this.#collect());
  }

  /** Once this resolves, whichever image has the name stays until the task lets go. */
  async hold(taskId: string, image: string): Promise<void> {
    const { holds } = await this.#load();
    holds[taskId] = image;
    void this.#saving.run();
    void this.#collecting.run();
    await this.#alone(() => {});
  }

  async release(isGone: (taskId: string) => boolean): Promise<void> {
    const { holds } = await this.#load();
    const gone = Object.keys(holds).filter(isGone);
    for (const taskId of gone) delete holds[taskId];
    if (gone.length > 0) void this.#saving.run();
    void this.#collecting.run();
  }

  /** Runs a pull or a load, and takes note of what is new. `fetch` gives any further names that it brought. */
  async tracking(image: string, fetch: () => Promise<string[]>): Promise<void> {
    const fetched = { names: [image], before: await this.#images.list() };
    try {
      fetched.names.push(...(await fetch()));
      await this.#settle(fetched).catch(() => this.#unsettled.add(fetched));
    } catch (error) {
      // The failure may have been only the loss of the engine's last word. No task need wait to find out.
      this.#unsettled.add(fetched);
      throw error;
    } finally {
      void this.#collecting.run();
    }
  }

  async #load(): Promise<Ledger> {
    const saved = this.#ledger ?? (await readOrForget(this.#store, 'images', Ledger, this.#scope.log));
    this.#ledger ??= saved ?? { holds: {}, fetched: {} };
    return this.#ledger;
  }

  async #settle(fetched: Fetched): Promise<void> {
    for (const name of unique(fetched.names)) await this.#note(await this.#images.find(name), fetched.before);
    this.#unsettled.delete(fetched);
  }

  async #note(image: Image | undefined, before: Image[]): Promise<void> {
    if (image === undefined) return;
    const { fetched } = await this.#load();
    const earlier = before.find(({ Id }) => Id === image.Id);
    const known = fetched[image.Id];
    const added = image.RepoTags.filter((tag) => !earlier?.RepoTags.includes(tag));
    if (earlier !== undefined && (known === undefined || added.length === 0)) return;
    fetched[image.Id] = { tags: unique([...(known?.tags ?? []), ...added]) };
    await this.#saving.run();
  }

  async #collect(): Promise<void> {
    for (const fetched of this.#unsettled) await this.#settle(fetched);
    const { fetched } = await this.#load();
    const entries = Object.entries(fetched);
    if (!this.#gc.image || entries.length === 0) return;
    const needed = new Set([...(await this.#held()), ...(await this.#images.inUse())]);
    const now = this.#scope.clock.now();
    const waits: number[] = [];
    for (const [id, entry] of entries) {
      const idleSince = needed.has(id) ? undefined : Math.min(entry.idleSince ?? now, now);
      if (idleSince !== entry.idleSince) void this.#saving.run();
      entry.idleSince = idleSince;
      if (idleSince === undefined) continue;
      const waitMs = idleSince + this.#gc.image_delay - now;
      if (waitMs > 0) waits.push(waitMs);
      else if (await this.#alone(() => this.#remove(id, entry.tags))) {
        delete fetched[id];
        void this.#saving.run();
      }
    }
    this.#collecting.runAfter(Math.min(...waits, LOOK_AGAIN_MS));
  }

  async #held(): Promise<(string | undefined)[]> {
    const names = unique(Object.values((await this.#load()).holds));
    return Promise.all(names.map(async (name) => (await this.#images.find(name))?.Id));
  }

  /** Says whether the image has gone. One that someone else has tagged is theirs for as long as the tag lasts. */
  async #remove(id: string, ownTags: string[]): Promise<boolean> {
    const image = await this.#images.find(id);
    if (image === undefined) return true;
    if (image.RepoTags.some((tag) => !ownTags.includes(tag)) || (await this.#held()).includes(id)) return false;
    try {
      // By ID alone, the engine refuses an image that has names in several repositories.
      for (const name of [...image.RepoTags, ...image.RepoDigests, id]) await this.#images.remove(name);
    } catch (error) {
      if (!isRefusal(error)) throw error;
      this.#scope.log.debug({ image: id, reason: error.message }, 'the engine keeps an unused image');
      return false;
    }
    this.#scope.log.info({ image: id, tags: image.RepoTags }, 'removed an unused image');
    return true;
  }
}
