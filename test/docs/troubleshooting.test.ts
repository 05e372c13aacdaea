import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from '../support/lab/built.ts';

const source = ['agent', 'cli', 'core', 'functions', 'infra', 'packaging', 'platform']
  .flatMap((folder) => readdirSync(join(ROOT, folder), { recursive: true, withFileTypes: true }))
  .filter((entry) => entry.isFile())
  .map(({ parentPath, name }) => readFileSync(join(parentPath, name), 'utf8'))
  .join('\n');

test('each message on the troubleshooting page is in the source', () => {
  const page = readFileSync(join(ROOT, 'docs/troubleshooting.md'), 'utf8');
  const pieces = [...page.matchAll(/^\| `(.+?)` +\|/gm)].flatMap(([, message]) => message.split('…'));
  expect(pieces).not.toEqual([]);
  expect(pieces.filter((piece) => !source.includes(piece))).toEqual([]);
});
