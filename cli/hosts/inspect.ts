import { printable } from '../terminal/printable.ts';
import type { Remote } from './ssh.ts';

export const ARCHITECTURES = ['x64', 'arm64'] as const;
export type Architecture = (typeof ARCHITECTURES)[number];

/** Where a host keeps the agent's folder, from which it is installed. */
export const HOST_FOLDER = '/usr/local/lib/starling-agent';

export interface HostFacts {
  system: string;
  machine: string;
  /** Absent with another C library. */
  glibc?: string;
  hasSystemd: boolean;
  /** `missing`, `away`, or the engine's state in Swarm, such as `inactive`. */
  docker: string;
  isInstalled: boolean;
  /** The node that the host has joined as. */
  nodeId?: string;
  /** The agent knows that its node was removed. */
  isRemoved: boolean;
  /** The node that a removal took down here, and may not have removed from the cluster yet. */
  leavingAs?: string;
  /** The SHA-256 of each file in `HOST_FOLDER`, by name. */
  checksums: Map<string, string>;
}

const MACHINES: Record<string, Architecture> = { x86_64: 'x64', aarch64: 'arm64' };
/** What the builds of Node from nodejs.org need. */
const OLDEST_GLIBC = '2.28';

// The identity also holds the node's secret, which must not leave the host.
const SCRIPT = `set +e
echo "system=$(uname -s)"
echo "machine=$(uname -m)"
echo "glibc=$(getconf GNU_LIBC_VERSION 2>/dev/null | cut -d' ' -f2)"
[ -d /run/systemd/system ] && echo systemd=yes
[ -f /usr/local/bin/starling-agent ] && echo installed=yes
[ -f /etc/starling-agent/agent.env ] && . /etc/starling-agent/agent.env
engine=\${1:-\${STARLING_DOCKER_HOST:-unix:///var/run/docker.sock}}
if ! command -v docker >/dev/null; then echo docker=missing
elif state=$(timeout 20 docker --host "$engine" info --format '{{.Swarm.LocalNodeState}}' 2>/dev/null); then echo "docker=$state"
fi
identity=\${STARLING_DATA_DIR:-/var/lib/starling-agent}/identity.json
echo "node=$(sed -n 's/.*"nodeId":"\\([^"]*\\)".*/\\1/p' "$identity" 2>/dev/null)"
grep -qs '"isRemoved":true' "$identity" && echo removed=yes
cd ${HOST_FOLDER} 2>/dev/null || exit 0
echo "leaving=$(cat leaving 2>/dev/null)"
sha256sum -- * 2>/dev/null
exit 0`;

/** Changes nothing. */
export async function inspectHost(remote: Remote, dockerHost = ''): Promise<HostFacts> {
  return parseFacts(await remote.run(SCRIPT, [dockerHost]));
}

/** A login script may print lines of its own, which are passed over. */
export function parseFacts(output: string): HostFacts {
  const facts = new Map([...output.matchAll(/^(\w+)=(.+)$/gm)].map(([, name, value = '']) => [name, printable(value)]));
  const checksums = [...output.matchAll(/^([\da-f]{64}) {2}(.+)$/gm)];
  return {
    system: facts.get('system') ?? 'an unknown system',
    machine: facts.get('machine') ?? 'unknown',
    glibc: facts.get('glibc'),
    hasSystemd: facts.has('systemd'),
    docker: facts.get('docker') ?? 'away',
    isInstalled: facts.has('installed'),
    nodeId: facts.get('node'),
    isRemoved: facts.has('removed'),
    leavingAs: facts.get('leaving'),
    checksums: new Map(checksums.map(([, checksum = '', name = '']) => [name, checksum])),
  };
}

export function architectureOf({ machine }: HostFacts): Architecture {
  const architecture = MACHINES[machine];
  if (architecture) return architecture;
  throw new Error(`Its processor is ${machine}, and the agent is built for x86_64 and aarch64. Use such a host.`);
}

/** Why the agent cannot be installed there, each with its fix. */
export function obstaclesOn(facts: HostFacts, { allowSwarm = false } = {}): string[] {
  const { system, glibc, hasSystemd, docker } = facts;
  if (system !== 'Linux') return [`It runs ${system}, and the agent needs Linux.`];
  const isOld = glibc === undefined || glibc.localeCompare(OLDEST_GLIBC, 'en', { numeric: true }) < 0;
  const isInSwarm = !['missing', 'away', 'inactive'].includes(docker);
  return [
    isOld &&
      `It has ${glibc ? `glibc ${glibc}` : 'no glibc'}, and the agent needs ${OLDEST_GLIBC} or later. ` +
        "Upgrade it, or install Node there and run the npm package's starling-agent.",
    !hasSystemd &&
      'It does not run systemd. Run what `starling join-command --foreground` prints under its supervisor.',
    docker === 'missing' && 'Docker is not installed. Install it: https://docs.docker.com/engine/install/',
    docker === 'away' &&
      'Docker does not answer. Start it with `systemctl enable --now docker`, or name its socket with --docker-host.',
    isInSwarm &&
      !allowSwarm &&
      'It is in a swarm. To bring its services and their data, run `starling import`, and add it with --from-swarm. ' +
        'If it holds nothing that you need, run `docker swarm leave` there.',
  ].filter((obstacle) => obstacle !== false);
}
