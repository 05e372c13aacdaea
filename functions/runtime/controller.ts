import type { z } from 'zod';
import type { Work } from '../queues/queues.ts';
import type { Kind } from '../store/store.ts';
import { sidesOf } from '../store/store.ts';
import type { Change, Key } from '../store/table.ts';
import type { Context } from './context.ts';

/** What a controller leaves for later. */
export interface Outcome {
  /** When to look at the same key again. */
  wakeAt?: number;
  /** Work to do straight away, which saves a hop through the stream. */
  next?: Work[];
}

/** Turns a change to one kind of record into the keys that it concerns. */
export interface Watch<K> {
  kind: string;
  keysFor(change: Change): K[];
}

/** One pass of the sweep, which each controller is asked what it has to do in. */
export interface Sweep<C extends Context = Context> {
  now: number;
  /** Whether it is this ID's turn to be reconciled though it looks right. Each has one turn an hour. */
  isDue(id: string, offset?: number): boolean;
  /** Reads once for all the controllers that ask with the same function. */
  once<T>(read: (context: C) => Promise<T>): Promise<T>;
}

interface Definition<C extends Context, K> {
  name: string;
  key: z.ZodType<K>;
  watches: Watch<NoInfer<K>>[];
  /** Folds the keys that one batch of changes gave into fewer. */
  merge?(keys: K[]): K[];
  /** Each minute: the keys whose wake-up may have been lost. */
  resync?(context: C, sweep: Sweep<C>): Promise<NoInfer<K>[]>;
  /** Work that would only conflict runs in turn within a process. By default that is all of the controller's own. */
  contendsFor?(key: NoInfer<K>): string;
  /** Reads the present state and commits what follows from it. It is run again on a conflict. */
  reconcile(context: C, key: K): Promise<Outcome>;
}

export interface Controller<C extends Context, K extends object = object> extends Definition<C, K> {
  work(key: K): Work;
}

export function defineController<C extends Context, K extends object>(definition: Definition<C, K>): Controller<C, K> {
  return { ...definition, work: (key) => ({ controller: definition.name, ...key }) };
}

export function onChange<T, K>(
  { kind, codec }: Kind<T>,
  keysFor: (before: T | undefined, after: T | undefined, key: Key) => K[],
): Watch<K> {
  return { kind, keysFor: (change) => keysFor(...sidesOf(change, codec), change.key) };
}
