import { type Chunk, type Content, MAX_CHUNK_BYTES, MAX_ERROR_LENGTH, PULSE_MS } from '../../core/protocol/requests.ts';
import { backoff, sleep } from '../../core/util/clock.ts';
import type { Scope } from '../runtime/scope.ts';
import { Latch, unlessAborted } from '../runtime/waiting.ts';

/** Lets items that come close together share a chunk. */
const LINGER_MS = 50;
const FIRST_WAIT_MS = 25;
const LONGEST_WAIT_MS = 2_000;

/** Says whether there was room for the chunk. */
export type Post = (chunk: Chunk) => Promise<boolean>;

/** Gathers a reply's items into chunks. It holds two at most, and whoever has more to send waits. */
export class Reply {
  readonly #scope: Scope;
  readonly #post: Post;
  #items: unknown[] = [];
  #bytes = 0;
  #end: Content['end'];
  #hasNews = new AbortController();
  #isRipe = new AbortController();
  #emptied = new Latch();

  constructor(scope: Scope, post: Post) {
    this.#scope = scope;
    this.#post = post;
  }

  async send(item: unknown): Promise<void> {
    const { signal } = this.#scope;
    signal.throwIfAborted();
    // Each item brings a comma, and the list its brackets.
    const bytes = Buffer.byteLength(JSON.stringify(item)) + 1;
    if (bytes >= MAX_CHUNK_BYTES) throw new Error(`an item of the reply is larger than ${MAX_CHUNK_BYTES} bytes`);
    while (this.#bytes + bytes >= MAX_CHUNK_BYTES) {
      this.#isRipe.abort();
      await unlessAborted(this.#emptied.opened, signal);
    }
    this.#items.push(item);
    this.#bytes += bytes;
    this.#hasNews.abort();
  }

  end(error?: string): void {
    this.#end = { error: error?.slice(0, MAX_ERROR_LENGTH) };
    this.#hasNews.abort();
    this.#isRipe.abort();
  }

  /** Posts chunks until the last has been taken. The first goes at once, to say that the request has arrived. */
  async deliver(): Promise<void> {
    const { clock } = this.#scope;
    for (let number = 0; ; number++) {
      await sleep(clock, LINGER_MS, this.#isRipe.signal);
      const content = this.#takeContent();
      await this.#postWhenThereIsRoom({ number, content });
      if (content.end) return;
      await sleep(clock, PULSE_MS, this.#hasNews.signal);
    }
  }

  #takeContent(): Content {
    const content = { items: this.#items, end: this.#end };
    this.#items = [];
    this.#bytes = 0;
    this.#hasNews = new AbortController();
    this.#isRipe = new AbortController();
    this.#emptied.open();
    this.#emptied = new Latch();
    return content;
  }

  async #postWhenThereIsRoom(chunk: Chunk): Promise<void> {
    const { clock, signal } = this.#scope;
    let waits = 0;
    while (!(await this.#post(chunk))) {
      do await sleep(clock, backoff(waits++, FIRST_WAIT_MS, LONGEST_WAIT_MS), signal);
      while (!(await this.#post({ number: chunk.number })));
    }
  }
}
