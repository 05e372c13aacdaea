import type { Result } from 'hono/router';
import { TrieRouter } from 'hono/router/trie-router';

/** Searches only once for a path that a route names in full, as those of the agents' frequent calls do. */
export class Router<T> extends TrieRouter<T> {
  readonly #known = new Map<string, Result<T> | undefined>();

  override add(method: string, path: string, handler: T): void {
    super.add(method, path, handler);
    this.#known.set(`${method} ${path}`, undefined);
  }

  override match(method: string, path: string): Result<T> {
    const call = `${method} ${path}`;
    const known = this.#known.get(call);
    if (known) return known;
    const found = super.match(method, path);
    if (this.#known.has(call)) this.#known.set(call, found);
    return found;
  }
}
