import { HOST_FOLDER } from '../hosts/inspect.ts';
import type { Remote } from '../hosts/ssh.ts';
import { printable } from '../terminal/printable.ts';

/** Aims `docker` at the engine that the agent will use. */
const PRELUDE = `[ ! -f /etc/starling-agent/agent.env ] || . /etc/starling-agent/agent.env
engine=\${1:-\${STARLING_DOCKER_HOST:-unix:///var/run/docker.sock}}
docker() { command docker --host "$engine" "$@"; }
`;

/** It outlasts a demotion, the Swarm's end and a move that is cut short. */
const WAS_MANAGER = `${HOST_FOLDER}/was-manager`;

interface Membership {
  /** Its ID in a swarm, if it is in one. */
  nodeId?: string;
  isManager: boolean;
}

/** A host's own view of the Swarm, over ssh. */
export class SwarmHost {
  constructor(
    readonly remote: Remote,
    private readonly dockerHost = '',
  ) {}

  async membership(): Promise<Membership> {
    const said = await this.#ask(`docker info --format '{{.Swarm.NodeID}},{{.Swarm.ControlAvailable}}'`);
    const [nodeId, isManager] = said.split(',');
    return { nodeId: nodeId || undefined, isManager: isManager === 'true' };
  }

  /** The names of the Swarm's containers that still run. */
  running(nodeId: string): Promise<string> {
    return this.#ask(`docker ps --filter "label=com.docker.swarm.node.id=$2" --format '{{.Names}}'`, nodeId);
  }

  async leave(isLastManager: boolean): Promise<void> {
    await this.#ask(`docker swarm leave ${isLastManager ? '--force' : ''}`);
  }

  /** The Swarm's networks that are still there. They hold its published ports and its VXLAN devices. */
  overlays(): Promise<string> {
    return this.#ask(`docker network ls --filter scope=swarm --format '{{.Name}}'`);
  }

  /** The engine refuses if one of the user's containers is on it, and makes it again if it joins a swarm. */
  async removeGateway(): Promise<void> {
    await this.#ask('docker network rm docker_gwbridge 2>/dev/null || true');
  }

  async rememberManager(): Promise<void> {
    await this.#ask(`touch ${WAS_MANAGER}`);
  }

  async wasManager(): Promise<boolean> {
    return (await this.#ask(`[ ! -f ${WAS_MANAGER} ] || echo yes`)) === 'yes';
  }

  async forgetManager(): Promise<void> {
    await this.#ask(`rm -f ${WAS_MANAGER}`);
  }

  /** The answer is marked, since a login script may print lines of its own. */
  async #ask(command: string, ...args: string[]): Promise<string> {
    const script = `${PRELUDE}answer=$(${command})\necho "answer=$answer" | tr '\\n' ' '`;
    const output = await this.remote.run(script, [this.dockerHost, ...args]);
    return printable(/^answer=(.*)/m.exec(output)?.[1] ?? '').trim();
  }
}
