import { z } from 'zod';
import { dial, type Engine, tolerate } from '../../engine/engine.ts';

const Names = z
  .array(z.string())
  .nullish()
  .transform((names) => (names ?? []).filter((name) => !name.startsWith('<none>')));

const Image = z.object({ Id: z.string(), RepoTags: Names, RepoDigests: Names });
export type Image = z.infer<typeof Image>;

export interface ImageStore {
  find(nameOrId: string): Promise<Image | undefined>;
  list(): Promise<Image[]>;
  /** The IDs of the images that containers were made from, whoever made them and whether or not they run. */
  inUse(): Promise<string[]>;
  /** Takes one name off, and the image goes with its last. It is never forced. */
  remove(nameOrId: string): Promise<void>;
}

export function engineImages(engine: Engine): ImageStore {
  const call = (method: 'GET' | 'DELETE', path: string, query?: object): Promise<unknown> =>
    engine.call((docker, abortSignal) => dial(docker, { method, path, query, abortSignal }));
  const pathOf = (image: string): string => `/images/${encodeURIComponent(image)}`;
  return {
    find: async (image) => Image.optional().parse(await call('GET', `${pathOf(image)}/json`).catch(tolerate(400, 404))),
    list: async () => z.array(Image).parse(await call('GET', '/images/json', { all: true })),
    inUse: async () =>
      z
        .array(z.object({ ImageID: z.string() }))
        .parse(await call('GET', '/containers/json', { all: true }))
        .map(({ ImageID }) => ImageID),
    // Its parents may be someone else's.
    remove: async (image) => void (await call('DELETE', pathOf(image), { noprune: true }).catch(tolerate(404))),
  };
}
