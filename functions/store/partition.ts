import type { Codec, Kind, Range, Ref } from './store.ts';

// Where records live. A partition key is a kind, then `#`-separated parts that are ours and never a user's text.
//
// Each feature's `records.ts` is its stored format. Times are milliseconds by the control plane's clock. A field may be
// added if it is optional; any other change needs a new FORMAT_VERSION and a migration.

/** A partition, and the records in it. */
export interface Partition<T> extends Range<T>, Kind<T> {
  at(sk: string): Ref<T>;
  startingWith(prefix: string): Range<T>;
}

/** A kind of record that has a partition for each owner, such as a service or a node. */
export interface Partitions<T> extends Kind<T> {
  (owner: string | number): Partition<T>;
}

export function partition<T>(pk: string, codec?: Codec<T>): Partition<T> {
  return {
    pk,
    kind: kindOf(pk),
    codec,
    at: (sk) => ({ pk, sk, codec }),
    startingWith: (prefix) => ({ pk, prefix, codec }),
  };
}

export function partitions<T>(kind: string, codec?: Codec<T>): Partitions<T> {
  return Object.assign((owner: string | number) => partition(`${kind}#${owner}`, codec), { kind, codec });
}

export function kindOf(pk: string): string {
  const end = pk.indexOf('#');
  return end === -1 ? pk : pk.slice(0, end);
}

export function ownerOf(pk: string): string {
  return pk.slice(pk.indexOf('#') + 1);
}
