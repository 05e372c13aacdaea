import { isContainer, unique } from '../../core/util/collections.ts';
import { isZero } from '../../functions/http/body.ts';

export interface Difference {
  /** Such as `service.Spec.Name`. */
  path: string;
  /** `value` leaves a client's code working: the field is there, with the same type. */
  kind: 'missing' | 'extra' | 'type' | 'value';
  swarm: unknown;
  starling: unknown;
}

/** What no two clusters have in common. */
const PARTICULARS: [RegExp, string][] = [
  [/^([0-9a-z]{25}|[0-9a-f]{64})$/, 'ID'],
  [/^\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)$/, 'TIME'],
  [/\d+\.\d+\.\d+\.\d+/, 'ADDRESS'],
  [/(?<=ADDRESS)\/\d+/, '/LENGTH'],
];

const masked = (value: unknown): unknown =>
  typeof value === 'string' ? PARTICULARS.reduce((text, [pattern, mask]) => text.replace(pattern, mask), value) : value;

const typeOf = (value: unknown): string => (value === null ? 'null' : Array.isArray(value) ? 'array' : typeof value);

/**
 * Where Starling's reply differs from Swarm's. It may spell out an empty value that Swarm leaves out or gives as null:
 * Go's clients cannot tell, and which are left out changes from one engine to the next.
 */
export function differences(path: string, swarm: unknown, starling: unknown): Difference[] {
  const found = (kind: Difference['kind']): Difference[] => [{ path, kind, swarm, starling }];
  if (swarm !== undefined && starling === undefined) return found('missing');
  if (swarm === undefined || swarm === null) return isZero(starling) ? [] : found('extra');
  if (typeOf(swarm) !== typeOf(starling)) return found('type');
  if (!isContainer(swarm) || !isContainer(starling)) return masked(swarm) === masked(starling) ? [] : found('value');
  const keys = unique([...Object.keys(swarm), ...Object.keys(starling)]);
  return keys.flatMap((key) => differences(`${path}.${key}`, swarm[key], starling[key]));
}
