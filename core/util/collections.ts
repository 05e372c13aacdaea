export function groupBy<T, K>(items: Iterable<T>, keyOf: (item: T) => K): Map<K, T[]> {
  const groups = new Map<K, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

export function unique<T>(items: Iterable<T>): T[] {
  return [...new Set(items)];
}

export function chunks<T>(items: readonly T[], size: number): T[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, at) => items.slice(at * size, (at + 1) * size));
}

export function sum<T>(items: readonly T[], amountOf: (item: T) => number): number {
  return items.reduce((total, item) => total + amountOf(item), 0);
}

export function isDefined<T>(value: T | undefined): value is T {
  return value !== undefined;
}

export function earliest(times: readonly (number | undefined)[]): number | undefined {
  const known = times.filter(isDefined);
  return known.length === 0 ? undefined : known.reduce((a, b) => Math.min(a, b));
}

/** `{ ...record, ...fields }` for busy code. On Node 20, a spread that gains a field takes ten times as long. */
export function extended<T extends object>(record: T, fields: Partial<T>): T {
  return Object.assign({}, record, fields);
}

/** Equality of JSON values, for which key order and `undefined` fields mean nothing. */
export function sameJson(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (!isContainer(a) || !isContainer(b) || Array.isArray(a) !== Array.isArray(b)) return false;
  for (const key in a) if (!sameJson(a[key], b[key])) return false;
  for (const key in b) if (b[key] !== undefined && !Object.hasOwn(a, key)) return false;
  return true;
}

export function isContainer(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null;
}
