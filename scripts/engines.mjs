// Engines from later Debian releases, for the end-to-end tests. They are unpacked, so the system's packages stay.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, realpathSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { isInstalled, ROOT, run } from './setup.mjs';

/** test/support/lab/engine-versions.ts looks here, for `VERSION/bin`. */
const CACHE = join(ROOT, 'node_modules/.cache/starling-engines');
const KEYRING = '/usr/share/keyrings/debian-archive-keyring.gpg';

/** Each is held to its major version: a release that is still in testing moves on, to an engine that nobody has tried. */
const RELEASES = { 26: 'trixie', 28: 'forky' };
const PROGRAMS = ['dockerd', 'docker-proxy', 'containerd', 'containerd-shim-runc-v2', 'runc'];
/** runc needs a later C library than Debian 12 has. */
const LIBRARIES = ['libc6', 'libseccomp2'];

function outputOf(command, ...args) {
  const { status, stdout, stderr } = spawnSync(command, args, { encoding: 'utf8' });
  if (status !== 0) throw new Error(`${command} failed: ${stderr}`);
  return stdout.trim();
}

/** Wherever this machine already gets Debian from. */
function debianArchive() {
  const [uri] = outputOf('apt-get', 'indextargets', '--format=$(REPO_URI)', 'Label: Debian').split('\n');
  if (!uri) throw new Error("apt has no list of Debian's packages");
  return uri;
}

/** apt checks the signatures and the hashes as ever, but keeps its lists in `dir`. */
async function download(dir, release, packages) {
  mkdirSync(join(dir, 'lists/partial'), { recursive: true });
  writeFileSync(join(dir, 'sources.list'), `deb [signed-by=${KEYRING}] ${debianArchive()} ${release} main\n`);
  const settings = {
    'Dir::Etc::SourceList': join(dir, 'sources.list'),
    'Dir::Etc::SourceParts': '/dev/null',
    'Dir::State::Lists': join(dir, 'lists'),
    'Dir::State::Status': '/dev/null',
    'Dir::Cache': dir,
  };
  const apt = ['apt-get', '-qq', ...Object.entries(settings).map(([name, value]) => `--option=${name}=${value}`)];
  for (const step of [['update'], ['download', ...packages]]) {
    if ((await run([...apt, ...step], { cwd: dir })) !== 0) throw new Error(`apt-get ${step.join(' ')} failed`);
  }
  return readdirSync(dir).flatMap((name) => (name.endsWith('.deb') ? join(dir, name) : []));
}

async function unpack(version, release, dir) {
  const [scratch, draft, root] = ['scratch', 'draft', 'scratch/root'].map((name) => join(dir, name));
  const debs = await download(scratch, release, [`docker.io=${version}.*`, 'containerd', 'runc', ...LIBRARIES]);
  for (const deb of debs) outputOf('dpkg-deb', '--extract', deb, root);
  mkdirSync(draft);
  for (const program of PROGRAMS) {
    const file = outputOf('find', `${root}/usr/bin`, `${root}/usr/sbin`, '-type', 'f', '-name', program);
    renameSync(file, join(draft, program));
  }

  // runc runs itself again through /proc/self/exe, so a wrapper around the loader would not do.
  const [lib, runc] = [join(dir, 'lib'), join(draft, 'runc')];
  renameSync(outputOf('find', `${root}/usr/lib`, '-name', 'libc.so.6', '-printf', '%h'), lib);
  const loader = join(lib, basename(outputOf('patchelf', '--print-interpreter', runc)));
  outputOf('patchelf', '--set-interpreter', loader, '--force-rpath', '--set-rpath', lib, runc);

  for (const program of ['dockerd', 'containerd', 'runc']) outputOf(join(draft, program), '--version');
  rmSync(scratch, { recursive: true });
  renameSync(draft, join(dir, 'bin'));
}

/** Without one of them, the tests take the newest that there is, and say what they skipped. */
export async function unpackEngines() {
  if (!isInstalled('apt-get') || !existsSync(KEYRING)) return;
  mkdirSync(CACHE, { recursive: true });
  for (const [version, release] of Object.entries(RELEASES)) {
    const dir = join(realpathSync(CACHE), version);
    // runc holds its loader's path, so it also fails once the clone has been moved.
    if (spawnSync(join(dir, 'bin/runc'), ['--version']).status === 0) continue;
    console.error(`Fetching Docker ${version} from Debian ${release}.`);
    rmSync(dir, { recursive: true, force: true });
    await unpack(version, release, dir).catch((error) => {
      rmSync(dir, { recursive: true, force: true });
      console.error(`The tests go without Docker ${version}: ${error.message}`);
    });
  }
}
