import { TrieRouter } from 'hono/router/trie-router';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Router } from '../../../functions/http/router.ts';

test("searches once for a route's own path, and remembers no path that a caller makes up", () => {
  const router = new Router<string>();
  router.add('GET', '/tasks', 'list');
  router.add('GET', '/tasks/:id', 'inspect');
  router.add('ALL', '/*', 'unknown');
  const search = vi.spyOn(TrieRouter.prototype, 'match');
  onTestFinished(() => search.mockRestore());
  const handlersOf = (method: string, path: string) => router.match(method, path)[0].map(([handler]) => handler);

  for (let round = 0; round < 3; round++) {
    expect(handlersOf('GET', '/tasks')).toEqual(['list', 'unknown']);
    expect(handlersOf('GET', '/tasks/a')).toEqual(['inspect', 'unknown']);
    expect(handlersOf('POST', '/tasks')).toEqual(['unknown']);
  }
  expect(search).toHaveBeenCalledTimes(1 + 3 + 3);
});
