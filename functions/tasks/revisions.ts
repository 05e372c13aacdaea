import { LRUCache } from 'lru-cache';
import { isDefined } from '../../core/util/collections.ts';
import { Conflict, type Store } from '../store/store.ts';
import { handleOf } from './ids.ts';
import { type Revision, revisions } from './records.ts';

interface NamesRevision {
  serviceId: string;
  revision: string;
}

export type RevisionOf = (owner: NamesRevision) => Revision;

const cacheKey = ({ serviceId, revision }: NamesRevision): string => `${serviceId}/${revision}`;

/** Revisions never change, so a warm process reads each once. */
export class Revisions {
  private readonly cache = new LRUCache<string, Revision>({
    maxSize: 16_000_000,
    sizeCalculation: (revision) => JSON.stringify(revision).length,
  });

  constructor(private readonly store: Store) {}

  /** A revision outlives all that names it, so a missing one means that `owners` are out of date. */
  async load(owners: NamesRevision[]): Promise<RevisionOf> {
    const found = await this.find(owners);
    return (owner) => {
      const revision = found(owner);
      if (!revision) throw new Conflict(`revision ${cacheKey(owner)} is being added or removed`);
      return revision;
    };
  }

  /** For owners that may have been deleted, and their revisions after them. */
  async find(owners: NamesRevision[]): Promise<(owner: NamesRevision) => Revision | undefined> {
    // A revision's name is a hash of its service's ID too, so it is enough to tell them apart.
    const distinct = [...new Map(owners.map((owner) => [owner.revision, owner])).values()];
    const found = new Map(distinct.map((owner) => [owner.revision, this.cache.get(cacheKey(owner))]));
    const refs = distinct
      .filter(({ revision }) => !found.get(revision))
      .map(({ serviceId, revision }) => revisions(handleOf(serviceId)).at(revision));
    for (const { value } of (await this.store.getMany(refs)).filter(isDefined)) {
      found.set(value.revision, value);
      this.cache.set(cacheKey(value), value);
    }
    return (owner) => found.get(owner.revision);
  }
}
