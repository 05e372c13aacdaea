import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';

const FOLDER = new URL('../../fixtures/format-1/', import.meta.url);

// If this fails, put the files back. A new format gets a new folder.
test("format 1's fixtures are byte for byte those of the first release", () => {
  const sha256 = (name: string) =>
    createHash('sha256')
      .update(readFileSync(new URL(name, FOLDER)))
      .digest('hex');
  expect(Object.fromEntries(readdirSync(FOLDER).map((name) => [name, sha256(name)]))).toEqual({
    'README.md': '1d2245aeca94c6364cf85beecba98bc81a434955ed28de037ca67048e1b0920f',
    'agents.json': 'b380346a97d9f3122c94fe5f3d40700456c97b7b7e38c4d76e1ae716daed206f',
    'cluster.backup': '74ab49509cd35b131fc84d92d9513d91ef2ce014a54b86908bf7f68d3067a858',
    'expected.json': 'd30a64705fb556dea6d81fd8715ba13f412442f70580e156a27d6b3bb1cc300b',
    'tables.json': 'ef2f4c877d3eacbc87092589a3a70e88a04844033718d95498699eb0176e2687',
  });
});
