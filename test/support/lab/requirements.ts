import { spawnSync } from 'node:child_process';
import { describe, test } from 'vitest';
import { type EngineVersion, isAtHand } from './engine-versions.ts';

const PROGRAMS = ['ip', 'nsenter', 'unshare', 'iptables', 'dockerd', 'docker', 'busybox'];

function obstacle(programs: string[], engines: EngineVersion[]): string | undefined {
  if (process.platform !== 'linux') return 'this is not Linux';
  if (process.getuid?.() !== 0) return 'this user is not root';
  const missing = programs.filter((program) => spawnSync('sh', ['-c', 'command -v "$0"', program]).status !== 0);
  if (missing.length > 0) return `these programs are missing: ${missing.join(', ')}`;
  const absent = engines.filter((version) => !isAtHand(version));
  if (absent.length > 0) return `Docker ${absent.join(' and ')} could not be fetched from Debian`;
  if (spawnSync('unshare', ['--net', 'true']).status !== 0) return 'network namespaces are not allowed here';
  return undefined;
}

/**
 * `describe`, for tests that use a `Lab`, and perhaps further programs such as `java`, or particular engines. Where no
 * lab can be had it says what was skipped and why; under `CI=true` that is a failure.
 */
export function describeInLab(
  name: string,
  body: () => void,
  programs: string[] = [],
  engines: EngineVersion[] = [],
): void {
  const reason = obstacle([...PROGRAMS, ...programs], engines);
  if (reason === undefined) {
    describe(name, body);
    return;
  }
  test(name, ({ skip }) => {
    const message = `"${name}" needs root on Linux, with Docker's engine installed, but ${reason}.`;
    if (process.env.CI === 'true') throw new Error(`${message} CI=true allows no skip.`);
    process.stderr.write(`Skipped: ${message}\n`);
    skip(reason);
  });
}
