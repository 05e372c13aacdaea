import type { z } from 'zod';
import type { ServiceSpec } from '../../../core/engine/service-spec.ts';

/** One thing that a service's labels can ask for. */
export interface Setting<T> {
  /** The label's name, or the stem of a family such as `starling.cron` and `starling.cron.timezone`. */
  stem: string;
  /** Every label that it reads. */
  labels: string[];
  /** Reads an object of those that are present, if any is. An error completes the sentence "the label must be ...". */
  schema: z.ZodType<T>;
  /** Why the rest of the spec cannot have this setting, with the fix. */
  clash?(value: T, spec: ServiceSpec): string | undefined;
}
