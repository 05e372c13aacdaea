import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';

/** The built server, on loopback. Its warnings are passed on. */
export async function startServer(dataDir: string, profileDir?: string) {
  const profiling = profileDir ? ['--cpu-prof', `--cpu-prof-dir=${profileDir}`] : [];
  const command = ['dist/starling.js', 'server', `--data-dir=${dataDir}`, '--listen=127.0.0.1:0'];
  const child = spawn(process.execPath, [...profiling, ...command], { stdio: ['ignore', 'inherit', 'pipe'] });
  const lines = createInterface(child.stderr);
  const [listening] = await once(lines, 'line');
  lines.on('line', (line) => /"level":[45]0|^[^{]/.test(line) && console.error(line));
  return { child, ...JSON.parse(listening) };
}
