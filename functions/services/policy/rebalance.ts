import { z } from 'zod';
import { modeOf } from '../mode.ts';
import type { Setting } from './setting.ts';

const LABEL = 'starling.rebalance';

/** Whether a service's tasks are evened out unasked. By default only `starling rebalance` does that. */
export const rebalance: Setting<'auto' | 'manual'> = {
  stem: LABEL,
  labels: [LABEL],
  schema: z.object({ [LABEL]: z.enum(['auto', 'manual'], 'auto or manual') }).transform((labels) => labels[LABEL]),
  clash: (value, spec) =>
    value === 'auto' && modeOf(spec) !== 'replicated'
      ? `${LABEL}=auto is for a replicated service, since no other's tasks can move; remove the label`
      : undefined,
};
