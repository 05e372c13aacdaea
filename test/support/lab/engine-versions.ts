import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { z } from 'zod';
import { ROOT } from './built.ts';
import type { Environment } from './process.ts';

/** Newest first. `system` is the machine's own, which on Debian 12 is 20.10. scripts/engines.mjs unpacks the others. */
const VERSIONS = ['28', '26', 'system'] as const;
export type EngineVersion = (typeof VERSIONS)[number];

const ImageStore = z.enum(['classic', 'containerd']);
export type ImageStore = z.infer<typeof ImageStore>;

const Choice = z.object({
  STARLING_TEST_ENGINE: z.enum(VERSIONS).default(VERSIONS.find(isAtHand) ?? 'system'),
  STARLING_TEST_IMAGE_STORE: ImageStore.default('classic'),
});

/** What an engine is, unless its test says. */
export const { STARLING_TEST_ENGINE: DEFAULT_VERSION, STARLING_TEST_IMAGE_STORE: DEFAULT_IMAGE_STORE } = Choice.parse(
  process.env,
);

function folderOf(version: EngineVersion): string {
  return join(ROOT, 'node_modules/.cache/starling-engines', version, 'bin');
}

export function isAtHand(version: EngineVersion): boolean {
  return version === 'system' || existsSync(folderOf(version));
}

/** Under this, `dockerd` is that version, whether a test starts it or `starling up` does. */
export function engineEnvironment(version: EngineVersion): Environment {
  if (!isAtHand(version)) throw new Error(`Docker ${version} has not been unpacked. Run "npm test" as root on Debian.`);
  const { PATH } = process.env;
  return {
    PATH: [join(ROOT, 'test/support/lab/bin'), PATH].join(delimiter),
    LAB_ENGINE_PATH: version === 'system' ? PATH : [folderOf(version), PATH].join(delimiter),
  };
}
