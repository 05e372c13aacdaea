import { X509Certificate } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { text } from 'node:stream/consumers';
import { z } from 'zod';
import { pinOf, type Token } from '../../core/protocol/credentials.ts';
import { type HttpCall, HttpClient } from '../../platform/http-client.ts';
import { fetchPinnedAuthority, parseServerUrl, trustOptions } from '../../platform/pinned-tls.ts';
import { DamagedDocument, readDocument, type StateStore } from '../runtime/state-store.ts';
import type { Call, Reply } from './client.ts';
import { NotAMember } from './not-a-member.ts';

const KnownServer = z.object({ url: z.string(), authority: z.string().optional() });
type KnownServer = z.infer<typeof KnownServer>;

/** The way to the control plane: where it is, whom to trust there, and the connections to it. */
export class ServerLink {
  readonly url: URL;
  readonly #store: StateStore;
  #saved: KnownServer | undefined;
  #saving: Promise<void> | undefined;
  #authority: string | undefined;
  /** The pin of an authority that has still to be fetched. */
  #unfetchedPin: string | undefined;
  #client: HttpClient | undefined;

  /** What is given now overrides what the data folder remembers. Nothing is dialled yet. */
  static async open(store: StateStore, server: string | undefined, token: Token | undefined): Promise<ServerLink> {
    const saved = await readDocument(store, 'server', KnownServer).catch((error) => {
      if (!(error instanceof DamagedDocument)) throw error;
      // The flags say all that it did, and the node's identity is too much to lose over it.
      if (server !== undefined && token !== undefined) return undefined;
      throw new DamagedDocument('server.json in the data folder is damaged. Give --server and --join-token again.');
    });
    const url = server ?? saved?.url;
    if (url === undefined) {
      throw new NotAMember(
        'This node has not joined a cluster. Give --server and --join-token; `starling join-command` prints them.',
      );
    }
    return new ServerLink(store, parseServerUrl(url), saved, token);
  }

  private constructor(store: StateStore, url: URL, saved: KnownServer | undefined, token: Token | undefined) {
    this.url = url;
    this.#store = store;
    this.#saved = saved;
    const savedPin = saved?.authority && pinOf(new X509Certificate(saved.authority).raw);
    if (token === undefined || token.pin === savedPin) this.#authority = saved?.authority;
    else if (url.protocol === 'https:') this.#unfetchedPin = token.pin;
  }

  async client(): Promise<HttpClient> {
    if (this.#unfetchedPin !== undefined) {
      this.#authority = await fetchPinnedAuthority(this.url, this.#unfetchedPin);
      this.#unfetchedPin = undefined;
    }
    this.#client ??= new HttpClient(this.url, trustOptions(this.#authority));
    return this.#client;
  }

  /**
   * For the agents' API, whose every call is safe to repeat. It makes no `Response`, whose first use loads all of Node's
   * `fetch` and costs about 10 MB.
   */
  async request(path: string, call: Call): Promise<Reply> {
    const reply = await this.open(path, { ...call, isRepeatable: true });
    const [status = 0, body] = [reply.statusCode, await text(reply)];
    const ok = status >= 200 && status < 300;
    if (ok) await this.#remember();
    return { ok, status, text: async () => body };
  }

  /** Resolves with the headers, and leaves the body to the caller. */
  async open(path: string, call: HttpCall): Promise<IncomingMessage> {
    return (await this.client()).open(path, call).catch((cause) => {
      throw new Error(`${this.url.origin}: ${cause.message || cause.code}`, { cause });
    });
  }

  close(): void {
    this.#client?.close();
  }

  /** Only a server that has accepted the node is remembered, so a mistyped URL or token loses nothing. */
  async #remember(): Promise<void> {
    const current = { url: this.url.href, authority: this.#authority };
    if (current.url === this.#saved?.url && current.authority === this.#saved.authority) return;
    this.#saving ??= this.#store.write('server', JSON.stringify(current)).finally(() => {
      this.#saving = undefined;
    });
    await this.#saving;
    this.#saved = current;
  }
}
