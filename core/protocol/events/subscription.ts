import { LRUCache } from 'lru-cache';
import { z } from 'zod';
import { type ClusterEvent, NANOS_PER_MS } from './event.ts';

/** How long after `until` a reader waits for events that are still in the change feed. */
export const SETTLE_MS = 2000;
/** A repeat is recognised among this many of the events that a reader was last given. */
const REMEMBERED_EVENTS = 50_000;

const CLUSTER_TYPES = ['service', 'node', 'secret', 'config', 'network', 'task'];
/** These belong to a node's own engine. A client may ask for them, and gets none. */
const ENGINE_TYPES = ['container', 'image', 'volume', 'plugin', 'daemon'];
const KEYS = ['type', 'event', 'label', 'scope', ...CLUSTER_TYPES, ...ENGINE_TYPES];
const ACTIONS: ClusterEvent['action'][] = ['create', 'update', 'remove'];

/** The CLI sends `{"key":{"value":true}}`, and older clients `{"key":["value"]}`. */
const FilterJson = z.record(z.string(), z.union([z.array(z.string()), z.record(z.string(), z.boolean())]).nullable());
/** Every key has a value. */
type Filters = Map<string, string[]>;

export class BadSubscription extends Error {}

export interface Subscription {
  /** Both are inclusive, and `until` may be infinite. */
  since: number;
  until: number;
  withTasks: boolean;
  /** No event of the cluster's can match. */
  isEngineOnly: boolean;
  wants(event: ClusterEvent): boolean;
}

/** Reads the query of `GET /events`. */
export function subscriptionOf(query: URLSearchParams, now: number): Subscription {
  const filters = filtersOf(query.get('filters'));
  const [since, until] = [nanosOf(query, 'since'), nanosOf(query, 'until')];
  if (since !== undefined && until !== undefined && since > until) {
    throw new BadSubscription(
      `\`since\` time (${query.get('since')}) cannot be after \`until\` time (${query.get('until')})`,
    );
  }
  // As in Docker, `until` alone replays all that is kept.
  const start = until === undefined ? now : 0;
  const withTasks = filters.has('type') && allows(filters, 'type', 'task');
  return {
    since: since === undefined ? start : Number((since + NANOS_PER_MS - 1n) / NANOS_PER_MS),
    until: until === undefined ? Number.POSITIVE_INFINITY : Number(until / NANOS_PER_MS),
    withTasks,
    isEngineOnly: !canMatch(filters),
    wants: (event) => (withTasks || event.type !== 'task') && matches(filters, event),
  };
}

/** A test that each event passes only the first time. */
export function onceEach(): (event: ClusterEvent) => boolean {
  const given = new LRUCache<string, true>({ maxSize: REMEMBERED_EVENTS, sizeCalculation: () => 1 });
  return ({ id, version, action }) => {
    const identity = `${id} ${version} ${action}`;
    if (given.has(identity)) return false;
    given.set(identity, true);
    return true;
  };
}

function nanosOf(query: URLSearchParams, name: string): bigint | undefined {
  const text = query.get(name);
  if (!text) return undefined;
  const [, seconds, fraction = ''] = /^(\d{1,11})(?:\.(\d{1,9}))?$/.exec(text) ?? [];
  if (seconds !== undefined) return BigInt(seconds + fraction.padEnd(9, '0'));
  throw new BadSubscription(`invalid ${name} '${text}': give Unix seconds, such as 1735689600.5`);
}

function filtersOf(json: string | null): Filters {
  const filters: Filters = new Map();
  for (const [key, given] of Object.entries(parseFilters(json))) {
    if (!KEYS.includes(key)) throw new BadSubscription(`invalid filter '${key}': use one of ${KEYS.join(', ')}`);
    const values = Array.isArray(given) ? given : Object.keys(given ?? {});
    if (values.length > 0) filters.set(key, values);
  }
  return filters;
}

function parseFilters(json: string | null): z.infer<typeof FilterJson> {
  try {
    return FilterJson.parse(JSON.parse(json || '{}') ?? {});
  } catch {
    throw new BadSubscription('invalid filter: expected JSON such as {"name":["web"]}');
  }
}

/** Whether the key lets any of these through. One that was not given lets everything through. */
function allows(filters: Filters, key: string, ...candidates: string[]): boolean {
  return filters.get(key)?.some((value) => candidates.includes(value.toLowerCase())) ?? true;
}

function canMatch(filters: Filters, types: string[] = CLUSTER_TYPES, actions: string[] = ACTIONS): boolean {
  return (
    allows(filters, 'type', ...types) &&
    allows(filters, 'event', ...actions) &&
    allows(filters, 'scope', 'swarm') &&
    !ENGINE_TYPES.some((kind) => filters.has(kind))
  );
}

function matches(filters: Filters, { type, action, id, attributes, labels }: ClusterEvent): boolean {
  // A task is also found by its service and by its node.
  const namesAs = (kind: string): (string | undefined)[] =>
    kind === type ? [id, attributes.name] : [attributes[`${kind}.id`], attributes[`${kind}.name`]];
  const isNamed = (kind: string, start: string): boolean =>
    namesAs(kind).some((name) => name?.toLowerCase().startsWith(start.toLowerCase()));
  const hasLabel = (wanted: string): boolean => {
    const [name = '', ...rest] = wanted.split('=');
    const [all, value] = [{ ...labels, ...attributes }, rest.join('=')];
    return Object.hasOwn(all, name) && (value === '' || all[name] === value);
  };
  return (
    canMatch(filters, [type], [action]) &&
    (filters.get('label') ?? []).every(hasLabel) &&
    CLUSTER_TYPES.every((kind) => filters.get(kind)?.some((start) => isNamed(kind, start)) ?? true)
  );
}
