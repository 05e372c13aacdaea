import { expect, test } from 'vitest';
import { parseImageReference } from '../../core/engine/image-reference.ts';

const digest = `sha256:${'a'.repeat(64)}`;

test.each([
  ['nginx', { repository: 'nginx' }],
  ['team/my_app--x:1.2-RC', { repository: 'team/my_app--x', tag: '1.2-RC' }],
  ['localhost/app', { registry: 'localhost', repository: 'app' }],
  ['host:5000/a/b', { registry: 'host:5000', repository: 'a/b' }],
  [`[::1]:5000/app:1@${digest}`, { registry: '[::1]:5000', repository: 'app', tag: '1', digest }],
])('%s', (text, parts) => {
  expect(parseImageReference(text)).toEqual(parts);
});

test.each(['', 'App', 'a b', 'a/', 'a:', 'a@sha256:12', 'a/../b', 'https://host/app', 'a'.repeat(256)])(
  '%.20s is no name',
  (text) => {
    expect(parseImageReference(text)).toBeUndefined();
  },
);
