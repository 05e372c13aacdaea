import { z } from 'zod';
import { flag, text } from '../../core/engine/scalars.ts';
import { AssignedVolume } from '../../core/protocol/volumes.ts';
import { DamagedDocument, readDocument, type StateStore } from '../runtime/state-store.ts';

/** Written before the first call that may mount anything, and deleted after the last that unmounts. */
const Begun = AssignedVolume.pick({ id: true, publication: true, driver: true, volumeId: true }).extend({
  /** Absent when the record stands in for one that was lost. */
  root: z.object({ onHost: text, inPlugin: text }).optional(),
  /** Once set, the next agent finishes the unpublish without being asked. */
  isLeaving: flag,
});
export type Begun = z.infer<typeof Begun>;

const VolumesDocument = z.object({ volumes: z.array(Begun) });

export function begunFor({ id, publication, driver, volumeId }: AssignedVolume, root?: Begun['root']): Begun {
  return { id, publication, driver, volumeId, root, isLeaving: false };
}

/** Undefined if the document is missing or damaged, so that nothing is known. */
export async function loadVolumes(store: StateStore): Promise<Begun[] | undefined> {
  try {
    return (await readDocument(store, 'volumes', VolumesDocument))?.volumes;
  } catch (error) {
    if (error instanceof DamagedDocument) return undefined;
    throw error;
  }
}

export function saveVolumes(store: StateStore, volumes: Begun[]): Promise<void> {
  return store.write('volumes', JSON.stringify({ volumes }));
}
