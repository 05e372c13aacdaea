import { z } from 'zod';
import { duration } from '../../../core/driver/values.ts';
import { NANOS_PER_MS, text } from '../../../core/engine/scalars.ts';
import { isContainer } from '../../../core/util/collections.ts';

// Values as Compose prints them. Its versions differ in whether they quote a number.

/** A map with known keys, all optional. Keys that start with `x-` are the user's own, unless the shape names them. */
export function section<Shape extends z.ZodRawShape>(shape: Shape): z.ZodType<Partial<z.infer<z.ZodObject<Shape>>>> {
  const isMeant = ([key, value]: [string, unknown]): boolean =>
    value !== null && (!key.startsWith('x-') || key in shape);
  const meant = (input: unknown): unknown =>
    isContainer(input) ? Object.fromEntries(Object.entries(input).filter(isMeant)) : (input ?? {});
  return z.preprocess(meant, z.strictObject(shape).partial()) as z.ZodType<Partial<z.infer<z.ZodObject<Shape>>>>;
}

export const named = <T>(value: z.ZodType<T>): z.ZodType<Record<string, T>> => z.record(text, value);

/** Compose takes a name that starts with `x-` for an extension even here, and prints a garbled entry in its place. */
export const settings = <T>(value: z.ZodType<T>): z.ZodType<Record<string, T>> =>
  named(value).refine(
    (map) => !('#extensions' in map),
    'Compose loses a name that starts with x-; write the entries as a list of NAME=VALUE, or rename it',
  );

export const utf8 = z.string('is not UTF-8; save the file that sets it as UTF-8');
export const textMap = settings(utf8);
export const amount = z.coerce.number();
export const nanos = duration.transform((ms) => ms * NANOS_PER_MS);
export const nanoCpus = amount.transform((cpus) => Math.round(cpus * 1e9));
export const fileMode = z.union([z.int(), text.regex(/^[0-7]+$/).transform((octal) => Number.parseInt(octal, 8))]);

/** Go leaves an empty list or map out of a spec. */
export function unlessEmpty<T extends object>(value: T | undefined): T | undefined {
  return Object.values(value ?? {}).some((each) => each !== undefined) ? value : undefined;
}

/** In the order of Go's comparison, which knows no locale. Later keys break ties. */
export function sortedBy<T>(items: readonly T[], ...keys: ((item: T) => string | number | undefined)[]): T[] {
  return items.toSorted((a, b) => {
    for (const key of keys) {
      const [left, right] = [key(a) ?? '', key(b) ?? ''];
      if (left !== right) return left < right ? -1 : 1;
    }
    return 0;
  });
}
