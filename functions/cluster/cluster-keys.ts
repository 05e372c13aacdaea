import { createHmac } from 'node:crypto';
import type { NodeRole } from '../../core/engine/node.ts';
import { ID_LENGTH, type Random, toBase36 } from '../../core/util/ids.ts';
import { deriveKey, seal, unseal } from '../../core/util/seal.ts';
import type { Purpose, Seal, Sealer } from '../runtime/sealer.ts';
import type { ClusterRecord } from './cluster-record.ts';
import type { Keyring } from './keyring.ts';
import type { Cluster, KeyName } from './records.ts';

/** Nothing records the first key's fingerprint until a rotation begins. */
const FIRST_KEY: KeyName = { generation: 1 };

export const currentKeyOf = ({ keys }: Pick<Cluster, 'keys'>): KeyName => keys?.current ?? FIRST_KEY;

export const fingerprintOf = (key: Buffer): string => deriveKey(key, 'starling fingerprint').toString('base64');

export const joinLabel = (role: NodeRole, nonce: string): string => `join ${role} ${nonce}`;
export const networkLabel = (nonce: string): string => `network ${nonce}`;

const hmac = (key: Buffer, label: string): Buffer => createHmac('sha256', key).update(label).digest();
const carrierOf = (key: Buffer): Buffer => deriveKey(key, 'starling carried secrets');

/** For `ClusterKeys.secret` to give again under this key and label. */
export function carry(key: Buffer, label: string, secret: Buffer, random: Random): string {
  return seal(carrierOf(key), label, secret, random).toString('base64');
}

function keyFor(purpose: Purpose, key: Buffer): Buffer {
  if (purpose.kind === 'tunnel') return hmac(key, `tunnel ${purpose.id}`);
  return deriveKey(key, purpose.kind === 'values' ? 'starling stored values' : 'starling requests');
}

/** The keys that the cluster's record names, each read from the keyring when this process first needs it. */
export class ClusterKeys implements Sealer {
  /** A replaced key stays, for a record that was read just before it was re-encrypted. */
  readonly #known = new Map<number, Buffer>();

  constructor(
    private readonly keyring: Keyring,
    private readonly cluster: ClusterRecord,
    private readonly random: Random,
  ) {}

  /**
   * The second look at the record spares each write a transaction. If it shows the same key, the write ended before a
   * rotation could begin its scan, which will find it.
   */
  async sealing(purpose: Purpose, write: (seal: Seal) => Promise<unknown>): Promise<void> {
    const name = currentKeyOf(await this.cluster.recentKeys());
    const key = keyFor(purpose, await this.require(name));
    await write((place, data) => seal(key, place, data, this.random).toString('base64'));
    if (currentKeyOf(await this.cluster.recentKeys()).generation > name.generation) await this.sealing(purpose, write);
  }

  async unseal(purpose: Purpose, place: string, sealed: string): Promise<Buffer | undefined> {
    const open = (key: Buffer | undefined): Buffer | undefined =>
      key && unseal(keyFor(purpose, key), place, Buffer.from(sealed, 'base64'));
    await this.#find(currentKeyOf(await this.cluster.recentKeys()));
    for (const key of [...this.#known.values()].reverse()) {
      const data = open(key);
      if (data) return data;
    }
    const { value } = await this.cluster.read();
    const previous = value.keys?.previous;
    return open(await this.require(currentKeyOf(value))) ?? open(previous && (await this.#find(previous)));
  }

  async joinSecret(cluster: Cluster, role: NodeRole): Promise<string> {
    return toBase36(await this.secret(cluster, joinLabel(role, cluster.joinNonces[role]))).slice(-ID_LENGTH);
  }

  /** Derived from the key, unless a rotation has carried it over from an earlier one. */
  async secret(cluster: Cluster, label: string): Promise<Buffer> {
    const key = await this.require(currentKeyOf(cluster));
    const carried = cluster.keys?.carried[label];
    if (carried === undefined) return hmac(key, label);
    const secret = unseal(carrierOf(key), label, Buffer.from(carried, 'base64'));
    if (!secret) throw new Error("a secret in the cluster's record is damaged; restore the cluster from a backup");
    return secret;
  }

  async require(name: KeyName): Promise<Buffer> {
    const key = await this.#find(name);
    if (key) return key;
    throw new Error(
      `the tables need cluster key number ${name.generation}, which is not in ` +
        `${this.keyring.placeOf(name.generation)}. Put back the key that was copied with these tables, ` +
        'or restore a backup into a new cluster.',
    );
  }

  async #find({ generation, fingerprint }: KeyName): Promise<Buffer | undefined> {
    const known = this.#known.get(generation);
    if (known) return known;
    const key = await this.keyring.read(generation);
    if (!key || (fingerprint !== undefined && fingerprintOf(key) !== fingerprint)) return undefined;
    this.#known.set(generation, key);
    return key;
  }
}
