import { readdirSync, readFileSync } from 'node:fs';
import { mkdir, symlink, writeFile } from 'node:fs/promises';
import { delimiter, join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { DEFAULT_VERSION, engineEnvironment } from '../support/lab/engine-versions.ts';
import {
  describeInLab,
  type Engine,
  type Environment,
  eventually,
  Lab,
  type Process,
  ROOT,
  run,
  SSH_PROGRAMS,
  SshHost,
} from '../support/lab/index.ts';
import { type Step, stepsOf } from '../support/tutorial/steps.ts';

const FOLDER = join(ROOT, 'docs/tutorial');
const PAGES = readdirSync(FOLDER)
  .sort()
  .map((name) => ({ name, steps: stepsOf(readFileSync(join(FOLDER, name), 'utf8')) }));

/** Every other command runs as it is written. */
const NOT_RUN: Record<string, string> = {
  'sudo apt-get install --no-install-recommends iproute2 nftables conntrack':
    "a lab reaches no package mirror, and its hosts share the machine's programs",
};

/** It holds an `ssh` that knows the lab's hosts. */
const STAND_IN_PROGRAMS = join(ROOT, 'test/support/tutorial/bin');

/** No image can be pulled. Traefik is the real program, and these are Busybox. */
const SERVE = 'trap exit TERM; httpd -f -p 80 -h /tmp & wait';
const STAND_IN_IMAGES = {
  'nginx:alpine': SERVE,
  'traefik/whoami': [
    '(test -z "$WHOAMI_NAME" || echo "Name: $WHOAMI_NAME"; echo "Hostname: $(hostname)") >/tmp/index.html',
    'echo "$(date) Starting up on port 80"',
    SERVE,
  ].join('; '),
};

describeInLab('the tutorial', suite, ['git', 'npm', 'curl', 'nft', 'traefik', ...SSH_PROGRAMS]);

function suite() {
  let lab: Lab;
  let node1: Engine;
  let shell: { cwd: string; env: Environment };
  let firstTerminal: Process | undefined;

  beforeAll(async () => {
    lab = await Lab.create();
    const engines = await Promise.all(['node1', 'node2', 'node3'].map((name) => lab.addEngine(name)));
    [node1] = engines;
    const clone = join(node1.host.dir, 'starling');
    await Promise.all([copyRepository(clone), loadTraefik(), ...engines.flatMap(loadStandIns)]);
    for (const engine of engines.slice(1)) await SshHost.on(lab, engine);
    const env = {
      PATH: [STAND_IN_PROGRAMS, engineEnvironment(DEFAULT_VERSION).PATH].join(delimiter),
      DOCKER_HOST: node1.url,
      XDG_CACHE_HOME: join(node1.host.dir, '.cache'),
      LAB_DIR: lab.dir,
      npm_config_cache: join(node1.host.dir, '.npm'),
      // Otherwise each `npx starling` builds again what `npm start` has built.
      npm_config_ignore_scripts: 'true',
      npm_config_offline: 'true',
      npm_config_update_notifier: 'false',
    };
    shell = { cwd: clone, env };
    await writeFile(join(lab.dir, 'variables'), '');
  });
  afterAll(() => lab?.close());

  /** It shares the packages that `npm test` installed, so `npm start` has none to fetch. */
  async function copyRepository(clone: string) {
    await mkdir(clone);
    const copy =
      'git ls-files -z --cached --others --exclude-standard | tar --null --ignore-failed-read -cT - | tar -xC "$0"';
    await run(['sh', '-ec', copy, clone], { cwd: ROOT });
    await symlink(join(ROOT, 'node_modules'), join(clone, 'node_modules'));
  }

  const load = (engine: Engine, image: string, tar: string, entrypoint: string[]) =>
    engine.docker.run('import', `--change=ENTRYPOINT ${JSON.stringify(entrypoint)}`, join(lab.dir, tar), image);

  const loadStandIns = (engine: Engine) =>
    Object.entries(STAND_IN_IMAGES).map(([image, script]) => load(engine, image, 'busybox.tar', ['sh', '-c', script]));

  async function loadTraefik() {
    const pack = 'tar -chf traefik.tar /lib*/ld-linux* -C "$(dirname "$(command -v traefik)")" traefik';
    await run(['sh', '-ec', pack], { cwd: lab.dir });
    await load(node1, 'traefik:v3', 'traefik.tar', ['/traefik']);
  }

  /** Variables last from one command to the next, as in one shell. */
  function inSecondTerminal(command: string) {
    const script = `. "$LAB_DIR/variables"\n${command}\nexport -p >"$LAB_DIR/variables"`;
    return node1.host.run(['sh', '-aec', script], { ...shell, timeoutMs: 170_000 });
  }

  async function follow(step: Step) {
    if ('file' in step) return writeFile(join(shell.cwd, step.file), step.content);
    const { command, shows } = step;
    if (command in NOT_RUN) return;
    if (command.startsWith('npm start')) {
      await firstTerminal?.interrupt();
      firstTerminal = node1.host.spawn(command.split(' '), shell);
      await firstTerminal.waitFor(/Ctrl-C stops it/, 120_000);
      expect(firstTerminal.stdout).toMatch(shows);
    } else if (shows) {
      await eventually(command, async () => expect(await inSecondTerminal(command)).toMatch(shows));
    } else {
      await inSecondTerminal(command);
    }
  }

  test.for(PAGES)('$name', async ({ steps }, { onTestFailed }) => {
    onTestFailed(() => console.error(lab.logs()));
    expect(steps.filter((step) => 'shows' in step)).not.toEqual([]);
    for (const step of steps) await follow(step);
  });

  test('it leaves no container on any host', async () => {
    const left = 'for socket in "$0"/*/engine/engine.sock; do docker --host "unix://$socket" ps --all --quiet; done';
    await eventually('they have gone', async () => expect(await run(['sh', '-ec', left, lab.dir])).toBe(''));
  });

  test.for(Object.entries(NOT_RUN))('not run: %s', ([command, reason], { skip }) => {
    expect(PAGES.flatMap(({ steps }) => steps)).toContainEqual({ command });
    skip(reason);
  });
}
