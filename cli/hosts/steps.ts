import type { NodeRole } from '../../core/engine/node.ts';
import { messageOf } from '../../core/util/log.ts';
import type { Cluster } from '../client/cluster.ts';
import { joinAddressOf } from '../client/join-address.ts';
import { joinTokenFor } from '../client/join-tokens.ts';
import { printable } from '../terminal/printable.ts';
import { type AgentFolder, folderFor, readAgentFolder, sendFolder } from './agent-folder.ts';
import { buildAgent, type NodeFlags } from './build-agent.ts';
import { type Architecture, architectureOf, type HostFacts, inspectHost, obstaclesOn } from './inspect.ts';
import { installOnTrial, runInstaller, SEE_THE_LOG, secondsIn, warningsIn } from './installer.ts';
import { findNode, isReady, type Node, shapeNode, untilNode } from './nodes.ts';
import { readSettings, type SettingFlags, type Settings, sendSettings } from './settings.ts';
import { type Remote, type SshFlags, sshTo } from './ssh.ts';

export interface HostFlags extends SshFlags, NodeFlags, SettingFlags {
  /** Folders that hold a built agent, one for each processor. */
  agent?: string[];
  role?: NodeRole;
  label?: Record<string, string>;
  /** In milliseconds. */
  timeout: number;
}

export interface CheckedHost {
  remote: Remote;
  facts: HostFacts;
  /** If the host is a node of the cluster already. */
  node?: Node;
}

export function tell({ destination }: Remote, news: string): void {
  console.log(`${destination}: ${news}`);
}

export function failureOn(destination: string, error: unknown): string {
  return `${destination}: ${messageOf(error).replaceAll('\n', '\n  ')}`;
}

/** What bringing a host into a cluster takes: `check`, `copy` and `join`, in that order. Each is safe to repeat. */
export class HostSteps {
  readonly #agents = new Map<Architecture, Promise<AgentFolder>>();

  private constructor(
    private readonly cluster: Cluster,
    private readonly flags: HostFlags,
    private readonly settings: Settings,
  ) {}

  static async prepare(cluster: Cluster, flags: HostFlags): Promise<HostSteps> {
    return new HostSteps(cluster, flags, await readSettings(flags));
  }

  /** Changes nothing. */
  async check(destination: string, { allowSwarm = false } = {}): Promise<CheckedHost> {
    const remote = sshTo(destination, this.flags);
    const facts = await inspectHost(remote, this.settings.dockerHost);
    const obstacles = obstaclesOn(facts, { allowSwarm });
    if (obstacles.length > 0) throw new Error(obstacles.join('\n'));
    architectureOf(facts);
    if (facts.nodeId === undefined) return { remote, facts };
    const node = await findNode(this.cluster, facts.nodeId);
    if (node) return { remote, facts, node };
    throw new Error(
      facts.isRemoved
        ? 'Its node was removed. Clean it up with `starling host remove`, and add it again.'
        : `It is node ${facts.nodeId}, which this cluster does not have. Run \`starling host remove\` against its cluster.`,
    );
  }

  /** Disturbs nothing that runs on the host. */
  async copy({ remote, facts }: CheckedHost): Promise<void> {
    const architecture = architectureOf(facts);
    const agent = this.#agents.get(architecture) ?? this.#agentFor(architecture);
    this.#agents.set(architecture, agent);
    if (await sendFolder(remote, facts, await agent)) tell(remote, `copied the agent for ${architecture}`);
    await sendSettings(remote, this.settings);
  }

  /** After `copy`, for a host that is still in a swarm: throws if anything else would stop it from joining. */
  async rehearse({ remote }: CheckedHost): Promise<void> {
    const report = await runInstaller(remote, [...(await this.#joinOptions(remote)), '--only-check']);
    const failures = [...report.matchAll(/^FAIL(?!.*it is in swarm mode).*\n.*/gm)].map(([lines]) => lines);
    const faults = /^ok +Server /m.test(report) || failures.length > 0 ? failures : [report];
    if (faults.length > 0) throw new Error(faults.join('\n').split('\n').map(printable).join('\n'));
  }

  /** Installs the agent, waits until its node is ready, and gives the node its role and labels. */
  async join(host: CheckedHost): Promise<Node> {
    const { cluster, flags } = this;
    const { remote } = host;
    const id = host.node?.ID ?? (await this.#joinAfresh(remote));
    if (host.node) {
      await runInstaller(remote, ['--forget-token']);
      if (await this.reinstall(remote, id)) tell(remote, 'restarted the agent with its new files');
    }
    const node = await untilNode(cluster, id, isReady, flags.timeout);
    if (!node) throw new Error(`Node ${id} was not ready within ${secondsIn(flags.timeout)} s. ${SEE_THE_LOG}`);
    await shapeNode(cluster, id, flags);
    tell(remote, `ready, as node ${printable(node.Description.Hostname)} (${id})`);
    return node;
  }

  /** For a host that is a node. Says whether anything changed. */
  reinstall(remote: Remote, nodeId: string): Promise<boolean> {
    return installOnTrial(this.cluster, remote, nodeId, this.settings.options, this.flags.timeout);
  }

  /** Always as a worker, so that no host sees the token that makes managers. */
  async #joinOptions(remote: Remote): Promise<string[]> {
    const { cluster, settings } = this;
    const [token, { server, warning }] = await Promise.all([joinTokenFor(cluster, 'worker'), joinAddressOf(cluster)]);
    if (warning) tell(remote, `warning: ${warning}`);
    return [...settings.options, `--server=${server}`, `--join-token=${token}`];
  }

  async #joinAfresh(remote: Remote): Promise<string> {
    const wait = `--wait=${secondsIn(this.flags.timeout)}`;
    const output = await runInstaller(remote, [...(await this.#joinOptions(remote)), wait]);
    for (const each of warningsIn(output)) tell(remote, `warning: ${each}`);
    const id = /^Joined as node (\w+)\./m.exec(output)?.[1];
    if (id === undefined) throw new Error(`The installer did not name the node. ${SEE_THE_LOG}`);
    return id;
  }

  async #agentFor(architecture: Architecture): Promise<AgentFolder> {
    const { agent } = this.flags;
    if (!agent) console.log(`Preparing the agent for ${architecture}.`);
    return readAgentFolder(await (agent ? folderFor(architecture, agent) : buildAgent(architecture, this.flags)));
  }
}
