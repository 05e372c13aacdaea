import { z } from 'zod';
import { SOCKET_LABEL } from '../../../core/protocol/socket.ts';
import type { Setting } from './setting.ts';

/** What a service's tasks may do with Docker's socket, if they mount it. By default it is everything. */
export const socket: Setting<'read-only' | 'full'> = {
  stem: SOCKET_LABEL,
  labels: [SOCKET_LABEL],
  schema: z
    .object({ [SOCKET_LABEL]: z.enum(['read-only', 'full'], 'read-only or full') })
    .transform((labels) => labels[SOCKET_LABEL]),
};
