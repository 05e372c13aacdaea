import type { Ref } from '../store/store.ts';
import type { Key } from '../store/table.ts';

/** How far the latest rotation has read the auxiliary table. It is first written once every process has the new key. */
export interface Scan {
  generation: number;
  after?: Key;
  isComplete?: true;
}

export const scanKey: Ref<Scan> = { pk: 'key-rotation', sk: 'scan' };
