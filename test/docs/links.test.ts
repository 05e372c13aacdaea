import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from '../support/lab/built.ts';

const INDEX = 'docs/README.md';
const MANUAL = readdirSync(join(ROOT, 'docs'), { recursive: true, encoding: 'utf8' })
  .filter((name) => name.endsWith('.md'))
  .map((name) => join('docs', name));

const proseOf = (page: string) => readFileSync(join(ROOT, page), 'utf8').replace(/^```.*?^```$/gms, '');

/** As GitHub makes them. */
function anchorsOf(page: string): string[] {
  return [...proseOf(page).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, '')
      .replaceAll(' ', '-'),
  );
}

function linksOf(page: string) {
  return [...proseOf(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].map(([link, path, anchor]) => ({
    link,
    target: path ? join(dirname(page), path) : page,
    anchor,
  }));
}

test.each(['README.md', 'CONTRIBUTING.md', ...MANUAL])('every link in %s resolves', (page) => {
  const broken = linksOf(page).filter(
    ({ target, anchor }) => !existsSync(join(ROOT, target)) || (anchor && !anchorsOf(target).includes(anchor)),
  );
  expect(broken.map(({ link }) => link)).toEqual([]);
});

test('the index links to every page', () => {
  const linked = [INDEX, ...linksOf(INDEX).map(({ target }) => target)];
  expect(MANUAL.filter((page) => !linked.includes(page))).toEqual([]);
});
