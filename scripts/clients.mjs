// Programs by other people that the tests point at a cluster. They are unpacked, not installed, so no service starts.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { fail, isInstalled, ROOT, run } from './setup.mjs';

/** vitest.config.ts puts this on the path. */
const BIN = join(ROOT, 'node_modules/.cache/starling-clients');
const SCRATCH = join(BIN, 'scratch');

async function must(command) {
  if ((await run(command, { cwd: SCRATCH })) !== 0)
    fail(`${command[0]} failed. Fix what it reported above, and retry.`);
}

/** Without a program, it gives the whole environment, for one that needs its libraries beside it. */
const fromCondaForge = (spec, program) => ({
  needs: 'micromamba',
  async unpack() {
    const channel = ['--override-channels', '--channel=conda-forge'];
    await must(['micromamba', 'create', '--quiet', '--yes', `--prefix=${SCRATCH}/env`, ...channel, spec]);
    return program ? `env/bin/${program}` : 'env';
  },
});

/** Before version 26 it cannot wait for a stack, and Debian 12 has 20.10. */
const isDockerOld = () => !String(spawnSync('docker', ['stack', 'rm', '--help']).stdout).includes('--detach');

/** Each names the package manager that it needs, and gives the path of the program. */
const clients = () => ({
  ...(isDockerOld() && { docker: fromCondaForge('docker-cli', 'docker') }),
  'docker-compose': fromCondaForge('docker-compose', 'docker-compose'),
  traefik: fromCondaForge('traefik=3', 'traefik'),
  node24: fromCondaForge('nodejs=24'),
  prometheus: {
    needs: 'apt-get',
    async unpack() {
      await run(['apt-get', '-qq', 'update']);
      await must(['apt-get', '-qq', 'download', 'prometheus']);
      await must(['dpkg-deb', '--extract', ...readdirSync(SCRATCH), '.']);
      return 'usr/bin/prometheus';
    },
  },
});

/** Without one of them, the tests that need it say that they were skipped. */
export async function unpackClients() {
  for (const [name, { needs, unpack }] of Object.entries(clients())) {
    if (existsSync(join(BIN, name)) || !isInstalled(needs)) continue;
    console.error(`Fetching ${name}.`);
    rmSync(SCRATCH, { recursive: true, force: true });
    mkdirSync(SCRATCH, { recursive: true });
    renameSync(join(SCRATCH, await unpack()), join(BIN, name));
    rmSync(SCRATCH, { recursive: true });
  }
}
