import { z } from 'zod';
import { INGRESS_LABEL } from '../../../core/protocol/ingress.ts';
import type { Setting } from './setting.ts';

/** Which tasks a node sends the service's ingress ports to. By default it is those of the whole cluster. */
export const ingress: Setting<'local' | 'cluster'> = {
  stem: INGRESS_LABEL,
  labels: [INGRESS_LABEL],
  schema: z
    .object({ [INGRESS_LABEL]: z.enum(['local', 'cluster'], 'local or cluster') })
    .transform((labels) => labels[INGRESS_LABEL]),
};
