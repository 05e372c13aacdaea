// `starling host build-agent`, from the present source and into dist/starling-agent unless --out says otherwise.
import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { ROOT } from './setup.mjs';

const steps = [
  [join(ROOT, 'scripts/build.mjs'), 'starling', 'host'],
  [
    join(ROOT, 'dist/starling.js'),
    'host',
    'build-agent',
    `--out=${join(ROOT, 'dist/starling-agent')}`,
    ...process.argv.slice(2),
  ],
];
for (const args of steps) {
  // npm moves to the package's root, but a relative path is meant from where it was typed.
  const { status } = spawnSync(process.execPath, args, { cwd: process.env.INIT_CWD, stdio: 'inherit' });
  if (status !== 0) process.exit(status ?? 1);
}
