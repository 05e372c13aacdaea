import { z } from 'zod';
import type { Listener } from '../../infra/local/addresses.ts';
import { type Cluster, call } from './cluster.ts';

const Reply: z.ZodType<Listener> = z.object({ host: z.string(), port: z.number(), publicHost: z.string().optional() });

/** Where the server behind a socket serves HTTPS. */
export const listenerOf = (cluster: Cluster): Promise<Listener> => call(cluster, { path: '/starling/listener' }, Reply);
