import type { HonoRequest } from 'hono';
import { z } from 'zod';
import type { Versioned } from '../store/versioned.ts';
import { badRequest, untyped } from './errors.ts';

/** Docker's rule: anything but these is true. */
export function flagOf(request: HonoRequest, name: string): boolean {
  return !['', '0', 'no', 'false', 'none'].includes((request.query(name) ?? '').trim().toLowerCase());
}

export function readQuery<T>(request: HonoRequest, schema: z.ZodType<T>): T {
  const result = schema.safeParse(request.query());
  if (result.success) return result.data;
  const faults = result.error.issues.map(({ path, message }) => `${z.core.toDotPath(path)}: ${message}`);
  throw badRequest(`invalid query: ${faults.join('; ')}`);
}

/** An update must name the version that it was made from. */
export function checkVersion(request: HonoRequest, kind: string, record: Versioned & { sameSince?: number }): void {
  const version = request.query('version') ?? '';
  if (!/^\d{1,20}$/.test(version)) {
    throw badRequest(`invalid ${kind} version '${version}': pass the Version.Index from an inspect as ?version=`);
  }
  const { version: newest, sameSince: oldest = newest } = record;
  if (Number(version) < oldest || Number(version) > newest) throw untyped('update out of sequence');
}

/** The CLI sends `{"key":{"value":true}}`, and older clients `{"key":["value"]}`. */
const FilterJson = z.record(z.string(), z.union([z.array(z.string()), z.record(z.string(), z.boolean())]).nullable());

export class Filters<Key extends string> {
  private readonly given = new Map<string, string[]>();

  constructor(json: string | undefined, known: readonly Key[]) {
    for (const [key, values] of Object.entries(parseFilters(json))) {
      if (!known.some((candidate) => candidate === key)) {
        throw badRequest(`invalid filter '${key}': use one of ${known.join(', ')}`);
      }
      this.given.set(key, Array.isArray(values) ? values : Object.keys(values ?? {}));
    }
  }

  values(key: Key): string[] {
    return this.given.get(key) ?? [];
  }

  has(key: Key): boolean {
    return this.values(key).length > 0;
  }

  /** Refuses a value outside a fixed set. As in Swarm, an empty one asks for nothing. */
  restrict(key: Key, allowed: readonly string[]): void {
    this.given.set(key, this.values(key).filter(Boolean));
    const wrong = this.values(key).find((value) => !allowed.includes(value.toLowerCase()));
    if (wrong !== undefined) throw badRequest(`invalid ${key} filter '${wrong}': use one of ${allowed.join(', ')}`);
  }

  /** The values of one key are alternatives, and a key that was not given lets everything through. */
  allows(key: Key, test: (value: string) => boolean): boolean {
    return !this.has(key) || this.values(key).some(test);
  }

  equals(key: Key, actual: string): boolean {
    return this.allows(key, (value) => value.toLowerCase() === actual.toLowerCase());
  }

  begins(key: Key, actual: string): boolean {
    return this.allows(key, (value) => actual.toLowerCase().startsWith(value.toLowerCase()));
  }

  /** Labels are the exception: all of them must match, each as `key` or `key=value`. */
  labelled(key: Key, labels: Record<string, string> = {}): boolean {
    return this.values(key).every((wanted) => {
      const [name = '', ...rest] = wanted.split('=');
      const value = rest.join('=');
      return Object.hasOwn(labels, name) && (value === '' || labels[name] === value);
    });
  }
}

function parseFilters(json: string | undefined): z.infer<typeof FilterJson> {
  try {
    return FilterJson.parse(JSON.parse(json || '{}') ?? {});
  } catch {
    throw badRequest('invalid filter: expected JSON such as {"name":["web"]}');
  }
}
