import { z } from 'zod';

export const text = z.string();
/** One of the few enumerations that Swarm reads in any letter case. */
export const caseless = text.toLowerCase();
export const texts = z.array(text);
export const textMap = z.record(text, text);
export const flag = z.boolean();
export const integer = z.int();
export const count = z.int().nonnegative();

/** A Go duration. Past 104 days it is no longer a safe integer, but it still fits Go's 64 bits. */
export const nanoseconds = z
  .number()
  .gt(-(2 ** 63))
  .lt(2 ** 63)
  .refine(Number.isInteger, 'expected whole nanoseconds');

export const NANOS_PER_MS = 1e6;

export function toMilliseconds(nanos: number): number {
  return Math.ceil(nanos / NANOS_PER_MS);
}

/** The Engine API is Go's JSON, in which every field may be left out. */
export function struct<Shape extends z.ZodRawShape>(
  shape: Shape,
): z.ZodObject<{ -readonly [Field in keyof Shape]: z.ZodOptional<Shape[Field]> }> {
  return z.object(shape).partial();
}

export const Driver = struct({ Name: text, Options: textMap });

export const Platform = struct({ Architecture: text, OS: text });
export type Platform = z.infer<typeof Platform>;

export const GenericResource = struct({
  NamedResourceSpec: struct({ Kind: text, Value: text }),
  DiscreteResourceSpec: struct({ Kind: text, Value: integer }),
});
export type GenericResource = z.infer<typeof GenericResource>;

export const Resources = struct({ NanoCPUs: count, MemoryBytes: count, GenericResources: z.array(GenericResource) });
export type Resources = z.infer<typeof Resources>;
