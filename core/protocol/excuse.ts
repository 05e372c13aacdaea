import { z } from 'zod';

export const LONGEST_EXCUSE_SECONDS = 3600;

/** For how long from now a node's silence does not count against it. Zero ends that. */
export const ExcuseRequest = z.object({ Seconds: z.int().min(0).max(LONGEST_EXCUSE_SECONDS) });
