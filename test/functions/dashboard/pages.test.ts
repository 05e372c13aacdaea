import { expect, test } from 'vitest';
import { createApi } from '../../../functions/app/api.ts';
import { simulate } from '../../support/sim/cluster.ts';

const FILES = { 'index.html': 'page', 'assets/main-A1.js': 'plain', 'assets/main-A1.js.gz': 'packed' };

async function serving(files: Record<string, string>) {
  const { context } = await simulate({ nodes: 0 });
  const asked: string[] = [];
  const assets = async (path: string) => {
    asked.push(path);
    return files[path] && Buffer.from(files[path]);
  };
  return { asked, api: createApi({ ...context, assets }, { trusted: false }) };
}

test('every deep link gives the page, which is not cached and runs only its own scripts', async () => {
  const { api } = await serving(FILES);
  for (const path of ['/ui/', '/ui/services/web.js', '/ui/assets']) {
    const reply = await api.request(path);
    expect(await reply.text()).toBe('page');
    expect(Object.fromEntries(reply.headers)).toMatchObject({
      'content-type': 'text/html; charset=utf-8',
      'cache-control': 'no-cache',
      'content-security-policy': expect.stringMatching(
        /^default-src 'none'; script-src 'self';.*frame-ancestors 'none'/,
      ),
      'referrer-policy': 'no-referrer',
      'x-content-type-options': 'nosniff',
    });
  }
});

test.each([
  ['gzip, br', 'packed', 'gzip'],
  ['gzip;q=0', 'plain', null],
  ['', 'plain', null],
])('an asset is cached for good, and for "%s" is %s', async (accepted, body, encoding) => {
  const { api } = await serving(FILES);
  const reply = await api.request('/ui/assets/main-A1.js', { headers: { 'Accept-Encoding': accepted } });
  expect([await reply.text(), reply.headers.get('Content-Encoding')]).toEqual([body, encoding]);
  expect(reply.headers.get('Cache-Control')).toContain('immutable');
});

test('an asset that is not there is a 404, and only a plain name is looked for', async () => {
  const { api, asked } = await serving(FILES);
  for (const name of ['old-B2.js', '..%2F..%2Fstarling.js', 'a%00.js']) {
    expect((await api.request(`/ui/assets/${name}`)).status).toBe(404);
  }
  expect(asked).toEqual(['assets/old-B2.js']);
});

test('a build with no dashboard says how to make it', async () => {
  const { api } = await serving({});
  expect((await (await api.request('/ui/')).json()).message).toContain('npm run build');
});
