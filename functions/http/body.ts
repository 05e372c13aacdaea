import type { HonoRequest } from 'hono';
import { z } from 'zod';
import { isContainer } from '../../core/util/collections.ts';
import { messageOf } from '../../core/util/log.ts';
import { badRequest } from './errors.ts';

export const MAX_BODY_BYTES = 2 * 1024 * 1024;
const MAX_DEPTH = 32;
/** Dockerode sends all of a call's options twice: in the query, and in the body. */
const QUERY_PARAMETERS = new Set([
  'version',
  'rollback',
  'registryAuthFrom',
  'rotateWorkerToken',
  'rotateManagerToken',
  'rotateManagerUnlockKey',
]);

export interface Body<T> {
  value: T;
  /** The paths of fields that we do not know, and that were set to something. */
  unknown: string[];
}

/** Reads JSON as Go does: field names in any letter case, and `null` as absent. */
export function decodeBody<T>(schema: z.ZodType<T>, text: string): Body<T> {
  let json: unknown;
  try {
    json = JSON.parse(text.trim() || '{}');
  } catch (error) {
    // The parser's own words can quote the body, which may hold a secret.
    throw badRequest(`invalid JSON: the body is malformed${/ at position \d+/.exec(messageOf(error))?.[0] ?? ''}`);
  }
  checkShape(json, 0);
  const unknown: string[] = [];
  const result = schema.safeParse(respell(schema, json ?? {}, '', unknown));
  if (result.success) return { value: result.data, unknown };
  const faults = result.error.issues
    .slice(0, 5)
    .map(({ path, message }) => `${z.core.toDotPath(path) || 'body'}: ${message}`);
  throw badRequest(`invalid request: ${faults.join('; ')}`);
}

export async function readBody<T>(request: HonoRequest, schema: z.ZodType<T>): Promise<Body<T>> {
  const { value, unknown } = decodeBody(schema, await request.text());
  return { value, unknown: unknown.filter((path) => !QUERY_PARAMETERS.has(path)) };
}

/** For routes whose reply has no room for a warning. */
export async function readStrictBody<T>(request: HonoRequest, schema: z.ZodType<T>): Promise<T> {
  const { value, unknown } = await readBody(request, schema);
  if (unknown.length > 0) throw badRequest(`Starling does not support ${unknown.join(', ')}; leave it out`);
  return value;
}

function checkShape(value: unknown, depth: number): void {
  if (!isContainer(value)) return;
  if (depth === MAX_DEPTH) throw badRequest(`the body is nested more than ${MAX_DEPTH} deep, which is the limit`);
  if (Object.hasOwn(value, '__proto__')) throw badRequest('__proto__ cannot be used as a key; choose another name');
  for (const entry of Object.values(value)) checkShape(entry, depth + 1);
}

/** Go sends every field that it has, so one that is zero asks for nothing. */
export function isZero(value: unknown): boolean {
  return isContainer(value) ? Object.values(value).every(isZero) : !value;
}

function respell(schema: z.core.$ZodType, value: unknown, path: string, unknown: string[]): unknown {
  if (typeof value === 'string') return wellFormed(value);
  if (value !== null && !isContainer(value)) return value;
  // `instanceof` is slow on Zod's classes, and every status of every task comes this way.
  const { def } = (schema as z.core.$ZodTypes)._zod;
  if (def.type === 'optional' || def.type === 'default') return respell(def.innerType, value, path, unknown);
  if (value === null) return zeroOf(schema);
  if (Array.isArray(value)) {
    if (def.type !== 'array') return value;
    return value.map((entry, at) => respell(def.element, entry, `${path}[${at}]`, unknown));
  }
  if (def.type === 'record') {
    const entries = Object.entries(value);
    return Object.fromEntries(
      entries.map(([key, entry]) => [wellFormed(key), respell(def.valueType, entry, path, unknown)]),
    );
  }
  if (def.type !== 'object') return value;

  const respelled: Record<string, unknown> = {};
  for (const key in value) {
    const entry = value[key];
    const field = Object.hasOwn(def.shape, key) ? key : fieldLike(def.shape, key);
    const fieldSchema = field && def.shape[field];
    const at = `${path}${path && '.'}${field ?? key}`;
    if (!fieldSchema && !isZero(entry)) unknown.push(at);
    if (fieldSchema && entry !== null) respelled[field] = respell(fieldSchema, entry, at, unknown);
  }
  return respelled;
}

function fieldLike(shape: object, key: string): string | undefined {
  const wanted = key.toLowerCase();
  return Object.keys(shape).find((field) => field.toLowerCase() === wanted);
}

/** JSON can spell half of a surrogate pair, which no key or URL can hold. Go reads it as U+FFFD. */
function wellFormed(text: string): string {
  return text.replace(/\p{Surrogate}/gu, '\ufffd');
}

/** In a list or a map, where it cannot be absent, `null` is the type's zero. */
function zeroOf(schema: z.core.$ZodType): unknown {
  if (schema instanceof z.ZodString) return '';
  if (schema instanceof z.ZodArray) return [];
  return schema instanceof z.ZodObject ? {} : null;
}
