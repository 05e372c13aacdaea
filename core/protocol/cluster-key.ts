import { z } from 'zod';

export const CLUSTER_KEY_API = '/starling/cluster-key';

/** The reply to `POST /rotate`, and the body of `POST /continue`. */
export const Rotation = z.object({ generation: z.int().min(2) });
export type Rotation = z.infer<typeof Rotation>;

export const RotationStep = z.object({ isDone: z.boolean() });
export type RotationStep = z.infer<typeof RotationStep>;
