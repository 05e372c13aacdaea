import { z } from 'zod';
import type { Setting } from './setting.ts';

const LABEL = 'starling.on-disconnect';

/** What becomes of a service's tasks on a node that has gone silent. By default they are replaced. */
export const onDisconnect: Setting<'replace' | 'keep'> = {
  stem: LABEL,
  labels: [LABEL],
  schema: z.object({ [LABEL]: z.enum(['replace', 'keep'], 'replace or keep') }).transform((labels) => labels[LABEL]),
};
