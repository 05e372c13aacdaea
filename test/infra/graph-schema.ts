import { z } from 'zod';

export const Graph = z.object({
  app: z.looseObject({}),
  resources: z.array(z.looseObject({ type: z.string(), label: z.string(), name: z.string(), arn: z.string() })),
  /** By the name of the function's component: the source file, a dot, and what it exports. */
  handlers: z.record(z.string(), z.string()),
  /** What goes beside the functions' bundles, from the project's root. */
  copiedFiles: z.array(z.object({ from: z.string(), to: z.string() })),
  outputs: z.record(z.string(), z.unknown()),
});
export type Graph = z.infer<typeof Graph>;
