import type { Cluster } from '../client/cluster.ts';
import { type DrainFlags, drain } from '../moves/drain.ts';
import { readAgentFolder, sendFolder } from './agent-folder.ts';
import { KIT } from './build-agent.ts';
import { HOST_FOLDER, inspectHost } from './inspect.ts';
import { runInstaller } from './installer.ts';
import { findNode, removeNode } from './nodes.ts';
import { SETTINGS_FOLDER } from './settings.ts';
import { type Remote, type SshFlags, sshTo } from './ssh.ts';
import { failureOn, tell } from './steps.ts';

export interface RemoveFlags extends SshFlags, Pick<DrainFlags, 'yes' | 'timeout'> {}

const CLEAN_UP = `rm -rf ${HOST_FOLDER} ${SETTINGS_FOLDER}/sent-*
rmdir ${SETTINGS_FOLDER} 2>/dev/null || true`;

/** One at a time, so that each drain sees the room that is left. */
export async function removeHosts(cluster: Cluster, destinations: string[], flags: RemoveFlags): Promise<void> {
  for (const [index, destination] of destinations.entries()) {
    await removeHost(cluster, sshTo(destination, flags), flags).catch((error) => {
      const rest = destinations.slice(index + 1);
      throw new Error(failureOn(destination, error) + (rest.length > 0 ? `\nNot tried: ${rest.join(', ')}.` : ''));
    });
  }
}

async function removeHost(cluster: Cluster, remote: Remote, { yes, timeout }: RemoveFlags): Promise<void> {
  const facts = await inspectHost(remote);
  const id = facts.nodeId ?? facts.leavingAs;
  const node = id === undefined ? undefined : await findNode(cluster, id);
  if (facts.nodeId !== undefined && !node && !facts.isRemoved) {
    throw new Error(
      `It is node ${id}, which this cluster does not have, so nothing was changed. ` +
        `If its cluster is gone, run \`sudo ${HOST_FOLDER}/install.sh --uninstall\` there.`,
    );
  }
  if (facts.nodeId !== undefined && !facts.isInstalled) {
    throw new Error(
      'Its agent is not installed as a service. Drain the node, stop the agent, and run `starling-agent leave`.',
    );
  }
  if (node && facts.nodeId !== undefined && !facts.isRemoved) await drain(cluster, node.ID, { yes, timeout });
  if (facts.isInstalled) {
    await sendFolder(remote, facts, await readAgentFolder(KIT, ['install.sh', 'trial.sh']));
    // Leaving erases the node's identity, which a second run would need if this one ended here.
    if (node) await remote.run(`echo "$1" >${HOST_FOLDER}/leaving`, [node.ID]);
    await runInstaller(remote, ['--uninstall']);
  }
  if (node) await removeNode(cluster, node.ID);
  await remote.run(CLEAN_UP);
  tell(remote, node || facts.isInstalled ? 'removed; its images and the data in its volumes are kept' : 'has no agent');
}
