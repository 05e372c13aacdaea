import type { Diagnosis, Problem } from '../../core/protocol/diagnosis.ts';
import type { HostUsage } from '../../core/protocol/usage.ts';
import { sum } from '../../core/util/collections.ts';
import { counted, formatBytes } from '../../core/util/units.ts';
import { compareVersions, VERSION } from '../../core/util/version.ts';
import type { Host } from '../scheduler/demand.ts';
import { ago } from './task.ts';

/** Between the two it is a notice, which keeps an alert firing but starts none. */
const DISK_FULL = 0.9;
const DISK_FILLING = 0.85;

function ofDisk({ diskBytes, diskFreeBytes }: HostUsage, worst: Problem['Severity']): Problem[] {
  if (!diskBytes || diskFreeBytes === undefined) return [];
  const used = diskBytes / (diskBytes + diskFreeBytes);
  if (used < DISK_FILLING) return [];
  return [
    {
      Kind: 'disk-low',
      Severity: used < DISK_FULL ? 'notice' : worst,
      Cause: `The disk that holds Docker's data is ${Math.floor(used * 100)}% full, with ${formatBytes(diskFreeBytes)} free.`,
      Fix: 'On the host, `docker system df` shows what takes the room, and `docker image prune` frees some.',
    },
  ];
}

export function diagnoseNode({ node, ledger }: Host, now: number, usage: HostUsage = {}): Diagnosis {
  const { status, spec, description, engineTrouble } = node;
  const { Hostname, Networking, Agent } = description;
  // A drained node is being worked on, and nothing depends on it.
  const Severity = spec.Availability === 'drain' ? 'notice' : 'error';
  const problems: Problem[] = [];
  if (status.state !== 'ready') {
    problems.push({
      Kind: 'node-down',
      Severity: status.state === 'down' ? Severity : 'notice',
      Cause: `The node ${status.state === 'down' ? 'was declared down' : 'fell silent'} ${ago(now - status.since)}${status.message ? `: ${status.message}` : ''}.`,
      Fix: `On the host, run \`systemctl status starling-agent\` and \`starling-agent check\`. If it is gone for good, run \`docker node rm ${Hostname}\`.`,
    });
  } else if (engineTrouble !== undefined) {
    const Cause = `The agent cannot reach Docker, so the node gets no new tasks: ${engineTrouble}`;
    problems.push({ Kind: 'engine-unreachable', Severity, Cause, Fix: 'On the host, run `systemctl status docker`.' });
  }
  problems.push(...ofDisk(usage, Severity));
  if (node.drain) {
    problems.push({
      Kind: 'draining',
      Severity: 'notice',
      Cause: `The node is being drained. That began ${ago(now - node.drain.since)}.`,
      Fix: `\`starling drain ${Hostname}\` shows what is left. To cancel, run \`docker node update --availability active ${Hostname}\`.`,
    });
  } else if (spec.Availability !== 'active') {
    problems.push({
      Kind: 'node-unavailable',
      Severity: 'notice',
      Cause: `The node is ${spec.Availability === 'drain' ? 'drained' : 'paused'}, so it gets no new tasks.`,
      Fix: `To undo that, run \`docker node update --availability active ${Hostname}\`.`,
    });
  }
  if (Networking?.Missing) {
    const Cause = `The node cannot carry ${Networking.Overlay ? 'encrypted' : 'overlay'} networks: ${Networking.Missing}`;
    problems.push({ Kind: 'networking', Severity: 'notice', Cause, Fix: 'On the host, run `starling-agent check`.' });
  }
  if (!Agent || compareVersions(Agent.Version, VERSION) < 0) {
    const Cause = `The agent${Agent ? `, version ${Agent.Version},` : ''} is older than the control plane.`;
    problems.push({ Kind: 'old-agent', Severity: 'notice', Cause, Fix: 'Upgrade it. Its tasks keep running.' });
  }
  const tasks = counted(
    sum(Object.values(ledger.active), (count) => count),
    'task',
  );
  return { Type: 'node', ID: node.id, Name: Hostname, State: `${status.state}, ${tasks}`, Problems: problems };
}
