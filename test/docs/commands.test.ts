import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { built, ROOT, run } from '../support/lab/index.ts';

const PAGE = join(ROOT, 'docs/reference/commands.md');

/** The agent's default folder depends on the user. The page shows root's, whoever runs this. */
const AS_ROOT = '--import=data:text/javascript,process.getuid=()=>0';

/** The sections of a command and of every subcommand that its help lists. */
async function sectionsOf(program: string[], words: string[]): Promise<string[]> {
  const help = await run([...program, ...words.slice(1), '--help'], { env: { NODE_OPTIONS: AS_ROOT } });
  const list = /^Commands:\n((?: .*\n?)+)/m.exec(help)?.[1] ?? '';
  const names = [...list.matchAll(/^ {2}([a-z-]+)/gm)].map(([, name]) => name).filter((name) => name !== 'help');
  const below = await Promise.all(names.map((name) => sectionsOf(program, [...words, name])));
  const heading = `${'#'.repeat(words.length + 1)} ${words.join(' ')}`;
  return [`${heading}\n\n\`\`\`text\n${help}\n\`\`\`\n`, ...below.flat()];
}

test('the command reference is what --help prints', async () => {
  const [introduction] = /^.*?-->\n/s.exec(await readFile(PAGE, 'utf8'));
  const sections = await Promise.all(
    (['starling', 'starling-agent'] as const).map(async (name) => sectionsOf(await built(name), [name])),
  );
  await expect([introduction, ...sections.flat()].join('\n')).toMatchFileSnapshot(PAGE);
});
