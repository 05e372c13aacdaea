import { INSTALL_LABEL } from '../../core/protocol/agent-labels.ts';
import { messageOf } from '../../core/util/log.ts';
import type { Cluster } from '../client/cluster.ts';
import { printable } from '../terminal/printable.ts';
import { HOST_FOLDER } from './inspect.ts';
import { excuseNode, isReady, type Node, untilNode } from './nodes.ts';
import { ConnectionFailed, type Remote } from './ssh.ts';

export const SEE_THE_LOG = 'Read its log there with `journalctl --unit starling-agent`.';
/** How long a new agent must keep running after the cluster has heard from it. */
const STEADY_SECONDS = 3;
/** For the installer's check before a trial, and for the old agent to start again after it. */
const SPARE_SECONDS = 90;

const TRIAL = `exec ${HOST_FOLDER}/trial.sh "$@"`;
const ON_TRIAL = /^On trial as (\w+)\./m;

interface Trial {
  nodeId: string;
  installId: string;
  timeoutMs: number;
}

export const secondsIn = (ms: number): number => Math.ceil(ms / 1000);

/** The options go on standard input, as a command line shows in `ps` and in sudo's log. */
export function runInstaller(remote: Remote, options: string[]): Promise<string> {
  return remote.run(`exec ${HOST_FOLDER}/install.sh --stdin`, [], options.map((option) => `${option}\n`).join(''));
}

/** The check's warnings, each with its fix. */
export function warningsIn(output: string): string[] {
  const found = [...output.matchAll(/^warn +(\w+) +(.*)\n +Fix: (.*)$/gm)];
  return found.map(([, subject, detail, fix]) => printable(`${subject}: ${detail}. ${fix}`));
}

/**
 * Installs over a node's agent, and says whether that changed anything. The host puts the old agent and settings back by
 * itself unless it is told to keep the new, which happens only once the cluster has heard from the new one.
 */
export async function installOnTrial(
  cluster: Cluster,
  remote: Remote,
  nodeId: string,
  options: string[],
  timeoutMs: number,
): Promise<boolean> {
  const seconds = 2 * secondsIn(timeoutMs) + STEADY_SECONDS;
  // Otherwise a new agent that fails would cost the node its tasks before the old one was back.
  await excuseNode(cluster, nodeId, seconds + SPARE_SECONDS);
  const output = await runInstaller(remote, [...options, `--trial=${seconds}`]).catch((error) => {
    const mayHaveBegun = error instanceof ConnectionFailed || ON_TRIAL.test(messageOf(error));
    return mayHaveBegun ? putBack(remote, error, seconds) : Promise.reject(error);
  });
  const installId = ON_TRIAL.exec(output)?.[1];
  if (installId !== undefined) {
    await judge(cluster, remote, { nodeId, installId, timeoutMs }).catch((error) => putBack(remote, error, seconds));
  }
  // It runs out by itself.
  await excuseNode(cluster, nodeId, 0).catch(() => {});
  return installId !== undefined;
}

async function judge(cluster: Cluster, remote: Remote, { nodeId, installId, timeoutMs }: Trial): Promise<void> {
  const isNew = (node: Node): boolean => isReady(node) && node.Description.Engine.Labels[INSTALL_LABEL] === installId;
  if (!(await untilNode(cluster, nodeId, isNew, timeoutMs))) {
    throw new Error(`The cluster did not hear from the new agent within ${secondsIn(timeoutMs)} s.`);
  }
  await remote.run(TRIAL, ['keep', String(STEADY_SECONDS)]);
}

async function putBack(remote: Remote, cause: unknown, seconds: number): Promise<never> {
  const outcome = await remote.run(TRIAL, ['put-back']).then(
    () => 'The old agent is back.',
    (failure) => `${messageOf(failure)}\nThe host puts the old agent back by itself, ${seconds} s after the install.`,
  );
  throw new Error(`${messageOf(cause)}\n${outcome} ${SEE_THE_LOG}`);
}
