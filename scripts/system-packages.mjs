// What the tests and the benchmarks need of the machine.
import { spawnSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { fail, isInstalled, run } from './setup.mjs';

/** The programs that the end-to-end tests run, and the Debian package of each. */
const PACKAGES = {
  dockerd: 'docker.io',
  'docker-registry': 'docker-registry',
  ip: 'iproute2',
  iptables: 'iptables',
  nft: 'nftables',
  conntrack: 'conntrack',
  wg: 'wireguard-tools',
  'wireguard-go': 'wireguard-go',
  tcpdump: 'tcpdump',
  iperf3: 'iperf3',
  nsenter: 'util-linux',
  'systemd-analyze': 'systemd',
  git: 'git',
  curl: 'curl',
  patchelf: 'patchelf',
  java: 'default-jre-headless',
  chromium: 'chromium',
  ssh: 'openssh-client',
  sshd: 'openssh-server',
  sudo: 'sudo',
};

function missingPackages() {
  const missing = Object.entries(PACKAGES).flatMap(([program, name]) => (isInstalled(program) ? [] : name));
  // The tests' image holds busybox and no libraries, so `ldd` must find none.
  const isStatic = isInstalled('busybox') && spawnSync('sh', ['-c', 'ldd "$(command -v busybox)"']).status !== 0;
  return isStatic ? missing : [...missing, 'busybox-static'];
}

/** The tests start an sshd of their own. Debian would also start one on every address, unless this file exists. */
function keepSshdOff() {
  const marker = '/etc/ssh/sshd_not_to_be_run';
  mkdirSync('/etc/ssh', { recursive: true });
  writeFileSync(marker, "Starling's tests installed openssh-server. Delete this file to let it serve this machine.\n");
  console.error(`Wrote ${marker}, so that installing openssh-server opens no port.`);
}

/** Elsewhere, the tests that need these say that they were skipped. */
export async function installSystemPackages() {
  if (process.getuid?.() !== 0 || !isInstalled('apt-get')) return;
  const missing = missingPackages();
  if (missing.length === 0 && isInstalled('docker')) return;
  const env = { DEBIAN_FRONTEND: 'noninteractive' };
  const install = async (packages) => {
    console.error(`Installing ${packages.join(', ')}.`);
    const status = await run(['apt-get', '-qq', 'install', '--yes', '--no-install-recommends', ...packages], { env });
    if (status !== 0) fail('apt-get could not install the packages. Fix what it reported above, and retry.');
  };
  // One unreachable source fails the update, and need not stop the install.
  await run(['apt-get', '-qq', 'update'], { env });
  if (missing.includes(PACKAGES.sshd)) keepSshdOff();
  if (missing.length > 0) await install(missing);
  // From Debian 13 on, the client is a package of its own.
  if (!isInstalled('docker')) await install(['docker-cli']);
}
