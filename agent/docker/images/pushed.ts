import { type Duplex, Readable } from 'node:stream';
import pLimit from 'p-limit';
import { z } from 'zod';
import {
  fingerprintOf,
  InspectedImage,
  type PushLine,
  PushParams,
  pushedName,
} from '../../../core/protocol/tunnel/push.ts';
import { isDefined } from '../../../core/util/collections.ts';
import { TaskFailure } from '../../contracts/task.ts';
import { dial, streamFrom, tolerate } from '../../engine/engine.ts';
import { readOrForget } from '../../runtime/state-store.ts';
import type { Collector } from './collector.ts';
import type { ImageStore } from './engine-images.ts';
import type { FetchParts } from './fetch-parts.ts';
import { type Begin, LOAD_STALL_MS } from './transfers.ts';

/** By name: the fingerprint that the pusher gave, and the image's ID on this engine. */
const Pushes = z.record(z.string(), z.object({ fingerprint: z.string(), id: z.string() }));
type Pushes = z.infer<typeof Pushes>;
type Offer = NonNullable<PushParams['Image']>;

const HOLDER = 'push ';

/** A push holds its image as a task does, until it is forgotten. */
export const isPush = (holder: string): boolean => holder.startsWith(HOLDER);

/** The images that `starling push` gave this node. They are never pulled, and never cleaned up. */
export class PushedImages {
  readonly #parts: FetchParts;
  readonly #images: ImageStore;
  readonly #collector: Collector;
  /** A name and its record change together, and nobody looks in between. */
  readonly #alone = pLimit(1);
  #pushes: Pushes | undefined;

  constructor(parts: FetchParts, images: ImageStore, collector: Collector) {
    this.#parts = parts;
    this.#images = images;
    this.#collector = collector;
  }

  /** The fingerprint of each that is still here under its name, if there is any. */
  describe(): Promise<Record<string, string> | undefined> {
    return this.#alone(async () => {
      const pushes = Object.entries(await this.#load());
      if (pushes.length === 0) return undefined;
      const images = await this.#images.list();
      const ids = new Map(images.flatMap(({ Id, RepoTags }) => RepoTags.map((tag) => [pushedName(tag), Id])));
      const intact = pushes.filter(([name, { id }]) => ids.get(name) === id);
      return Object.fromEntries(intact.map(([name, { fingerprint }]) => [name, fingerprint]));
    });
  }

  /** Whether a push gives a task its image. A registry's image of the same name may be a stranger's, so it never stands in. */
  provides(image: string): Promise<boolean> {
    return this.#alone(async () => {
      const push = (await this.#load())[pushedName(image) ?? ''];
      if (!push || (await this.#images.find(image))?.Id === push.id) return push !== undefined;
      throw new TaskFailure(
        `${image} was pushed here, but has since been removed or replaced; run \`starling push\` again`,
      );
    });
  }

  /** The node's end of a push. `announce` tells the control plane, which so knows before the client does. */
  async receive(params: unknown, stream: Duplex, signal: AbortSignal, announce: () => Promise<void>): Promise<void> {
    const { Name: name, Image: offer } = PushParams.parse(params);
    const say = (state: PushLine['state']): void => void stream.write(`${JSON.stringify({ state })}\n`);
    const take = async (offer: Offer): Promise<PushLine['state']> => {
      const present = await this.#find(name, offer);
      if (!present) say('needed');
      await this.#collector.tracking(name, async () => {
        await this.#adopt(name, offer, present ?? (await this.#loadArchive(stream, signal)));
        return [];
      });
      return present ? 'present' : 'loaded';
    };
    const outcome = await (offer ? take(offer) : this.#forget(name));
    await announce();
    say(outcome);
  }

  /** The ID of the offered image, if the engine has it under any name. */
  async #find(name: string, { Id, Fingerprint }: Offer): Promise<string | undefined> {
    const earlier = Object.values(await this.#load()).filter(({ fingerprint }) => fingerprint === Fingerprint);
    const ids = [Id, ...earlier.map(({ id }) => id)];
    const candidates = await Promise.all([name, ...ids].map((each) => this.#inspect(each)));
    return candidates.filter(isDefined).find((image) => ids.includes(image.Id) || fingerprintOf(image) === Fingerprint)
      ?.Id;
  }

  async #loadArchive(stream: Duplex, signal: AbortSignal): Promise<string> {
    const { engine, transfers } = this.#parts;
    const begin: Begin = (abortSignal, onProgress) => {
      const content = async function* (): AsyncGenerator<Buffer> {
        for await (const chunk of stream.iterator({ destroyOnReturn: false })) {
          onProgress();
          yield chunk;
        }
      };
      const file = Readable.from(content(), { objectMode: false });
      return streamFrom(engine, { method: 'POST', path: '/images/load', query: { quiet: 0 }, file, abortSignal });
    };
    const printed = await transfers.follow(begin, signal, { stallMs: LOAD_STALL_MS });
    const id = /^Loaded image ID: (\S+)$/m.exec(printed)?.[1];
    if (id === undefined) throw new Error(`its engine loaded no image: ${printed.trim()}`);
    return id;
  }

  /** The archive has no name in it, so the name moves only now, when the image is whole. */
  #adopt(name: string, { Fingerprint: fingerprint }: Offer, id: string): Promise<void> {
    const colon = name.lastIndexOf(':');
    const query = { repo: name.slice(0, colon), tag: name.slice(colon + 1) };
    return this.#alone(async () => {
      await this.#collector.hold(HOLDER + name, name);
      await this.#parts.engine.call((docker, abortSignal) =>
        dial(docker, { method: 'POST', path: `/images/${id}/tag`, query, abortSignal }),
      );
      await this.#save({ ...(await this.#load()), [name]: { fingerprint, id } });
    });
  }

  #forget(name: string): Promise<PushLine['state']> {
    return this.#alone(async () => {
      const { [name]: push, ...rest } = await this.#load();
      await this.#save(rest);
      await this.#collector.release((holder) => holder === HOLDER + name);
      return push ? 'forgotten' : 'absent';
    });
  }

  async #inspect(image: string): Promise<InspectedImage | undefined> {
    const path = `/images/${encodeURIComponent(image)}/json`;
    const reply = await this.#parts.engine
      .call((docker, abortSignal) => dial(docker, { method: 'GET', path, abortSignal }))
      .catch(tolerate(404));
    return InspectedImage.safeParse(reply).data;
  }

  async #load(): Promise<Pushes> {
    const { store, scope } = this.#parts;
    const saved = this.#pushes ?? (await readOrForget(store, 'pushes', Pushes, scope.log));
    this.#pushes ??= saved ?? {};
    return this.#pushes;
  }

  async #save(pushes: Pushes): Promise<void> {
    await this.#parts.store.write('pushes', JSON.stringify(pushes));
    this.#pushes = pushes;
  }
}
