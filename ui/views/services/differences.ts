import type { FieldChange } from '../../../core/protocol/stacks.ts';
import { isContainer, sameJson, unique } from '../../../core/util/collections.ts';

const isRecord = (value: unknown): value is Record<string, unknown> => isContainer(value) && !Array.isArray(value);

const textOf = (value: unknown): string | undefined =>
  typeof value === 'string' || value === undefined ? value : JSON.stringify(value);

/** The fields in which two specs differ. A list counts as one field. */
export function differences(from: unknown, to: unknown, names: string[] = []): FieldChange[] {
  if (sameJson(from, to)) return [];
  const [was, is] = [from ?? {}, to ?? {}];
  if (!isRecord(was) || !isRecord(is)) return [{ Field: names.join('.'), From: textOf(from), To: textOf(to) }];
  const [before, after] = [new Map(Object.entries(was)), new Map(Object.entries(is))];
  return unique([...before.keys(), ...after.keys()]).flatMap((name) =>
    differences(before.get(name), after.get(name), [...names, name]),
  );
}
