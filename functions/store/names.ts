import type { Ref } from './store.ts';

/** Names are unique whatever their case. The value is the owner's ID. */
export const nameKey = (kind: string, name: string): Ref<string> => ({ pk: `names#${kind}`, sk: name.toLowerCase() });
