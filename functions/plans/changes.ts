import type { FieldChange } from '../../core/protocol/stacks.ts';
import { isContainer, isDefined, sameJson, unique } from '../../core/util/collections.ts';
import { formatBytes } from '../../core/util/units.ts';
import { isImplied, SETS, TEXT_MAPS } from '../services/revision-of.ts';

/** Plans are printed in CI logs, and these are where passwords are put. */
const HIDDEN = new Set(['Env', 'Command', 'Args', 'Test', 'Options', 'Profile']);
const DURATIONS = /^(Delay|Monitor|Window|StopGracePeriod|Interval|Timeout|StartPeriod|StartInterval)$/;

/** A list whose entries are compared by name. The names become part of the fields' own, as in `Mounts[/data]`. */
export class Keyed {
  constructor(readonly entries: [name: string, value: unknown][]) {}
}

/** The fields that differ, by the rules that name a revision: an absent field and its zero are the same. */
export function changesBetween(before: unknown, after: unknown, path = '', field = ''): FieldChange[] {
  if (before instanceof Keyed || after instanceof Keyed) return entryChanges(before, after, path, field);
  if (!isStruct(before) && !isStruct(after)) {
    return changeOf(path, field, leafOf(before, field), leafOf(after, field));
  }
  const [from, to] = [isStruct(before) ? before : {}, isStruct(after) ? after : {}];
  const [was, is] = [new Map(Object.entries(from)), new Map(Object.entries(to))];
  return unique([...is.keys(), ...was.keys()]).flatMap((key) => {
    const inner = path ? `${path}.${key}` : key;
    return TEXT_MAPS.has(field)
      ? changeOf(inner, field, was.get(key), is.get(key))
      : changesBetween(was.get(key), is.get(key), inner, key);
  });
}

export const inWords = (changes: FieldChange[]): string =>
  changes.map(({ Field, From = 'unset', To = 'unset' }) => `${Field} from ${From} to ${To}`).join(', ');

const isStruct = (value: unknown): value is Record<string, unknown> => isContainer(value) && !Array.isArray(value);

function leafOf(value: unknown, field: string): unknown {
  if (!Array.isArray(value)) return field === 'Replicas' || !isImplied(field, value) ? value : undefined;
  if (value.length === 0) return undefined;
  return SETS.has(field) ? value.toSorted() : value;
}

function changeOf(path: string, field: string, from: unknown, to: unknown): FieldChange[] {
  return sameJson(from, to) ? [] : [{ Field: path, From: textOf(from, field), To: textOf(to, field) }];
}

function textOf(value: unknown, field: string): string | undefined {
  if (value === undefined) return undefined;
  if (HIDDEN.has(field)) return '(hidden)';
  if (typeof value !== 'number') return typeof value === 'string' ? value : JSON.stringify(value);
  if (DURATIONS.test(field)) return `${value / 1e9}s`;
  if (field === 'NanoCPUs') return `${value / 1e9}`;
  if (field === 'Mode') return `0${value.toString(8)}`;
  return field.endsWith('Bytes') && value > 0 ? formatBytes(value) : `${value}`;
}

function entriesOf(list: unknown): Map<string, unknown> {
  const entries = new Map<string, unknown>();
  for (const [at, [name, value]] of (list instanceof Keyed ? list.entries : []).entries()) {
    entries.set(entries.has(name) ? `${name} #${at + 1}` : name, value);
  }
  return entries;
}

function entryChanges(before: unknown, after: unknown, path: string, field: string): FieldChange[] {
  const [was, is] = [entriesOf(before), entriesOf(after)];
  const changes = unique([...is.keys(), ...was.keys()]).flatMap((name) => {
    const [from, to] = [was.get(name), is.get(name)];
    if (!isStruct(from) && !isStruct(to)) return changeOf(`${path}.${name}`, field, from, to);
    const inner = `${path}[${name}]`;
    return from && to ? changesBetween(from, to, inner) : [{ Field: inner, From: summaryOf(from), To: summaryOf(to) }];
  });
  const [oldOrder, newOrder] = [was, is].map((each) => [...each.keys()].filter((key) => was.has(key) && is.has(key)));
  return SETS.has(field) ? changes : [...changes, ...changeOf(`${path} (order)`, '', oldOrder, newOrder)];
}

/** An entry that comes or goes is one change. */
function summaryOf(entry: unknown): string | undefined {
  if (!isDefined(entry)) return undefined;
  const fields = changesBetween({}, entry).map(({ Field, To }) => `${Field}=${To}`);
  return fields.join(', ') || 'present';
}
