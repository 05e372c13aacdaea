import { HOST_NETWORK_ID } from '../../core/protocol/networks.ts';
import { sum } from '../../core/util/collections.ts';
import { badRequest } from '../http/errors.ts';
import { Filters } from '../http/query.ts';
import type { ShownNetwork } from './find.ts';
import { driverOf } from './view.ts';

type Test = (network: ShownNetwork) => boolean;

const isUnused: Test = ({ id, users }) => id !== HOST_NETWORK_ID && !users;

/** Docker takes a regular expression. Its anchors are all that clients use of that. */
function matchesName(pattern: string, name: string): boolean {
  return `^${name}$`.toLowerCase().includes(pattern.toLowerCase());
}

export function listFilter(json: string | undefined): Test {
  const filters = new Filters(json, ['dangling', 'driver', 'id', 'label', 'name', 'scope', 'type']);
  filters.restrict('dangling', ['true', '1', 'false', '0']);
  filters.restrict('type', ['builtin', 'custom']);
  return (network) =>
    filters.allows('dangling', (value) => /^(true|1)$/i.test(value) === isUnused(network)) &&
    filters.equals('driver', driverOf(network)) &&
    filters.begins('id', network.id) &&
    filters.labelled('label', network.labels) &&
    filters.allows('name', (pattern) => matchesName(pattern, network.name)) &&
    filters.equals('scope', 'swarm') &&
    filters.equals('type', network.id === HOST_NETWORK_ID ? 'builtin' : 'custom');
}

export function pruneFilter(json: string | undefined, now: number): Test {
  const filters = new Filters(json, ['label', 'label!', 'until']);
  const until = Math.min(...filters.values('until').map((value) => momentOf(value, now)));
  return (network) =>
    isUnused(network) &&
    !network.ingress &&
    network.createdAt <= until &&
    filters.labelled('label', network.labels) &&
    !(filters.has('label!') && filters.labelled('label!', network.labels));
}

const UNIT_MS: Record<string, number> = { h: 3_600_000, m: 60_000, s: 1000, ms: 1 };
const AMOUNT = /(\d+(?:\.\d+)?)(ms|h|m|s)/g;

/** A duration before now, Unix seconds, or a date. */
function momentOf(value: string, now: number): number {
  if (value !== '' && value.replace(AMOUNT, '') === '') {
    return now - sum([...value.matchAll(AMOUNT)], ([, amount, unit = '']) => Number(amount) * (UNIT_MS[unit] ?? 0));
  }
  if (/^\d+(\.\d+)?$/.test(value)) return Number(value) * 1000;
  const date = /^\d{4}-\d\d-\d\d/.test(value) ? Date.parse(value) : Number.NaN;
  if (Number.isNaN(date)) throw badRequest(`invalid until filter '${value}': give a duration such as 24h, or a date`);
  return date;
}
