import {
  createCipheriv,
  createDecipheriv,
  createHmac,
  createPrivateKey,
  createPublicKey,
  diffieHellman,
  type KeyObject,
  randomBytes,
  timingSafeEqual,
} from 'node:crypto';
import { isIP } from 'node:net';
import { LRUCache } from 'lru-cache';
import { z } from 'zod';
import { count, flag } from '../../../core/engine/scalars.ts';
import { endpointOf, partsOf } from './addresses.ts';

// A probe on the wire:
//
//   magic (4) | the sender's public key (32) | badge (8) | nonce (12) | tag (16) | JSON, padded and encrypted
//
// The key comes from the two nodes' WireGuard keys, so no third node can read or forge it. The badge comes from the
// cluster's preshared key, and tells a relay that a sender whom it does not know is worth asking about.

/** No WireGuard packet begins like this. */
export const MAGIC = Buffer.from('SLp1');
const [KEY_AT, BADGE_AT, NONCE_AT, TAG_AT, BODY_AT] = [4, 36, 44, 56, 72];
const CIPHER = 'aes-256-gcm';
const KEYS_CACHED = 8192;

export const MAX_TOLD = 4;

const Endpoint = z
  .string()
  .transform(partsOf)
  .refine(({ address, port }) => isIP(address) !== 0 && Number.isInteger(port) && port > 0 && port < 65536)
  .transform(({ address, port }) => endpointOf(address, port));

const Probe = z.union([
  z.object({
    ping: count,
    /** Where others have seen the sender. */
    at: z.array(Endpoint).max(MAX_TOLD),
    /** The sender has no direct path, and a NAT opens only if both ends send. */
    isSearching: flag,
  }),
  z.object({ pong: count, from: Endpoint }),
]);
export type Probe = z.infer<typeof Probe>;

export interface KeyPair {
  privateKey: string;
  publicKey: string;
}

/** Seals and opens one node's probes. */
export class ProbeCodec {
  readonly #publicKey: Buffer;
  readonly #privateKey: KeyObject;
  readonly #secrets = new LRUCache<string, Buffer>({ max: KEYS_CACHED, memoMethod: (peer) => this.#agree(peer) });

  constructor(
    { privateKey, publicKey }: KeyPair,
    public presharedKey: string,
  ) {
    this.#publicKey = Buffer.from(publicKey, 'base64');
    const d = Buffer.from(privateKey, 'base64').toString('base64url');
    this.#privateKey = createPrivateKey({ format: 'jwk', key: { ...jwkOf(publicKey), d } });
  }

  /** The packet is at least `length` bytes long. */
  seal(peer: string, probe: Probe, length = 0): Buffer {
    const nonce = randomBytes(TAG_AT - NONCE_AT);
    const head = Buffer.concat([MAGIC, this.#publicKey, this.#badge(this.#publicKey), nonce]);
    const cipher = createCipheriv(CIPHER, this.#secrets.memo(peer), nonce).setAAD(head);
    const body = Buffer.concat([cipher.update(JSON.stringify(probe).padEnd(length - BODY_AT)), cipher.final()]);
    return Buffer.concat([head, cipher.getAuthTag(), body]);
  }

  /** Nothing, unless `senderOf` the packet sealed it for this node. */
  open(packet: Buffer): Probe | undefined {
    try {
      const secret = this.#secrets.memo(senderOf(packet));
      const decipher = createDecipheriv(CIPHER, secret, packet.subarray(NONCE_AT, TAG_AT), { authTagLength: 16 });
      decipher.setAAD(packet.subarray(0, TAG_AT)).setAuthTag(packet.subarray(TAG_AT, BODY_AT));
      return Probe.parse(JSON.parse(`${decipher.update(packet.subarray(BODY_AT))}${decipher.final()}`));
    } catch {
      return undefined;
    }
  }

  isFromCluster(packet: Buffer): boolean {
    if (packet.length < BODY_AT) return false;
    return timingSafeEqual(packet.subarray(BADGE_AT, NONCE_AT), this.#badge(packet.subarray(KEY_AT, BADGE_AT)));
  }

  #badge(publicKey: Buffer): Buffer {
    const mac = createHmac('sha256', this.presharedKey).update('starling badge').update(publicKey);
    return mac.digest().subarray(0, NONCE_AT - BADGE_AT);
  }

  #agree(peer: string): Buffer {
    const publicKey = createPublicKey({ format: 'jwk', key: jwkOf(peer) });
    const shared = diffieHellman({ privateKey: this.#privateKey, publicKey });
    return createHmac('sha256', shared).update('starling probe').digest();
  }
}

/** The public key that a packet claims. */
export function senderOf(packet: Buffer): string {
  return packet.toString('base64', KEY_AT, BADGE_AT);
}

function jwkOf(publicKey: string): { kty: string; crv: string; x: string } {
  return { kty: 'OKP', crv: 'X25519', x: Buffer.from(publicKey, 'base64').toString('base64url') };
}
