import { isContainer } from '../../core/util/collections.ts';
import { isZero } from '../http/body.ts';
import type { Refusal, Right } from './refusal.ts';

// The words in which the lists of fields are written.

type Check = (value: unknown, field: string) => Refusal[];

/** A check of a whole value, or a rule for each of its fields. A list's rule applies to each of its entries. */
export type Rule = Check | Fields;
export interface Fields {
  [field: string]: Rule;
}

/** For plain values only, so that a field which is added to an object does not inherit it. */
export const open: Check = () => [];

export const when =
  (isAllowed: (value: unknown) => boolean, right: Right, advice?: string): Check =>
  (value, field) =>
    isAllowed(value) ? [] : [{ field, right, advice }];

/** Clients send many fields empty, and those ask for nothing. */
export const closed = (right: Right, advice?: string): Check => when(isZero, right, advice);

/** For an object that means something even when it is empty. */
export const absent = (right: Right): Check => when(() => false, right);

export const oneOf = (right: Right, ...values: string[]): Check =>
  when((value) => value === '' || values.includes(String(value)), right, `allowed: ${values.join(', ')}`);

/** For a map, in which a key counts even if its value is empty. */
export const keys =
  (right: Right, ...allowed: string[]): Check =>
  (map, field) =>
    Object.keys(map ?? {})
      .filter((key) => !allowed.includes(key))
      .map((key) => ({ field: `${field}.${key}`, right }));

/** A field that has no rule is closed. */
export function judge(rule: Rule, value: unknown, field = ''): Refusal[] {
  if (value === undefined) return [];
  if (Array.isArray(value)) return value.flatMap((entry, at) => judge(rule, entry, `${field}[${at}]`));
  if (typeof rule === 'function') return rule(value, field);
  return Object.entries(isContainer(value) ? value : {}).flatMap(([name, inner]) =>
    judge(
      (Object.hasOwn(rule, name) && rule[name]) || absent('field.unlisted'),
      inner,
      field ? `${field}.${name}` : name,
    ),
  );
}

export const allOpen = (...names: string[]): Fields => Object.fromEntries(names.map((name) => [name, open]));
