// What `npm start` and `npm test` share. It runs before any package is installed, so it uses only Node.
import { spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { constants } from 'node:os';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('..', import.meta.url));
/** Tests and benchmarks start their engines in network namespaces. */
export const CAN_RUN_ENGINES = process.platform === 'linux' && process.getuid() === 0;

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'];
const PATH = [join(ROOT, 'node_modules/.bin'), process.env.PATH, '/usr/sbin', '/sbin'].join(delimiter);

export function isInstalled(program) {
  return PATH.split(delimiter).some((dir) => existsSync(join(dir, program)));
}

/** Gives the exit code. A request to stop is passed on, and this process follows the command out. */
export async function run([command, ...args], { cwd = ROOT, env } = {}) {
  const child = spawn(command, args, { cwd, env: { ...process.env, PATH, ...env }, stdio: 'inherit' });
  let stopping = false;
  const passOn = (signal) => {
    stopping = true;
    child.kill(signal);
  };
  for (const signal of SIGNALS) process.on(signal, passOn);
  const [code, signal] = await once(child, 'exit').catch((error) => fail(`Cannot run ${command}: ${error.message}`));
  for (const signal of SIGNALS) process.off(signal, passOn);
  const status = code ?? 128 + constants.signals[signal];
  if (stopping) process.exit(status);
  return status;
}

export function fail(message) {
  console.error(message);
  process.exit(1);
}

/** Builds the parts named, or all. */
export async function installAndBuild(...parts) {
  const [major, minor] = process.versions.node.split('.').map(Number);
  if (major < 20 || (major === 20 && minor < 19)) {
    fail(
      `Starling needs Node 20.19 or later, and this is ${process.versions.node}. See https://nodejs.org/en/download.`,
    );
  }
  await installPackages();
  if ((await run([process.execPath, 'scripts/build.mjs', ...parts])) !== 0) fail('The build failed.');
}

async function installPackages() {
  const stamp = join(ROOT, 'node_modules/.starling-installed');
  const lockFile = readFileSync(join(ROOT, 'package-lock.json'));
  const wanted = createHash('sha256').update(lockFile).update(`${process.platform} ${process.arch}`).digest('hex');
  if (existsSync(stamp) && readFileSync(stamp, 'utf8') === wanted) return;

  console.error('Installing npm packages.');
  // `ci` would first delete node_modules, from under whatever is using it.
  const install = existsSync(join(ROOT, 'node_modules')) ? ['install', '--no-save'] : ['ci'];
  // Every native part that is used comes prebuilt, so no install script, and no compiler, is needed.
  const status = await run(['npm', ...install, '--include=dev', '--ignore-scripts', '--loglevel=error']);
  if (status !== 0) fail('npm could not install the packages. Fix what it reported above, and retry.');
  writeFileSync(stamp, wanted);
}
