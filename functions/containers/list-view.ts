import { everyMount } from '../../core/driver/read-options.ts';
import type { ContainerState, ContainerSummary } from '../../core/engine/container-summary.ts';
import { isBefore, isTerminal } from '../../core/engine/task-state.ts';
import { humanDuration } from '../http/durations.ts';
import type { Revision, Task } from '../tasks/records.ts';

/** A task that has a container, with what else it takes to show it. */
export interface TaskContainer {
  id: string;
  task: Task;
  revision: Revision;
  state: ContainerState;
  networks: { id: string; name: string }[];
}

/** The last word from a node that is down is no evidence that anything runs there. */
export function containerStateOf({ status, runningAt }: Task, isNodeDown: boolean): ContainerState {
  const { state, error, container } = status;
  if (state === 'orphaned' || (isNodeDown && !isTerminal(state))) return 'dead';
  if (!isTerminal(state)) return isBefore(state, 'starting') ? 'created' : 'running';
  const wasNeverStarted =
    runningAt === undefined &&
    (error?.startsWith('starting container failed') ||
      (state !== 'complete' && state !== 'failed' && !container?.exitCode));
  return wasNeverStarted ? 'created' : 'exited';
}

/** Known only for a check in the service's spec. A task that fails its check is stopped, so none stays unhealthy. */
export function healthOf({ task, revision, state }: TaskContainer): 'starting' | 'healthy' | 'none' {
  const [kind = 'NONE'] = revision.template.ContainerSpec?.Healthcheck?.Test ?? [];
  if (state !== 'running' || kind === 'NONE') return 'none';
  return task.status.state === 'starting' ? 'starting' : 'healthy';
}

export const nameOf = ({ task, revision }: TaskContainer): string =>
  `${revision.serviceName}.${task.slot || task.nodeId}.${task.id}`;

export function containerSummary(container: TaskContainer, now: number): ContainerSummary {
  const { id, task, revision, state } = container;
  const { Image = '', Command = [], Args = [], Labels } = revision.template.ContainerSpec ?? {};
  const Networks = networksOf(container);
  return {
    Id: id,
    Names: [`/${nameOf(container)}`],
    Image,
    ImageID: '',
    Command: [...Command, ...Args].map((word, at) => (at > 0 && word.includes(' ') ? `'${word}'` : word)).join(' '),
    Created: Math.floor(task.createdAt / 1000),
    Ports: (state === 'running' ? (task.status.ports ?? []) : []).map((port) => ({
      IP: '0.0.0.0',
      PrivatePort: port.TargetPort ?? 0,
      PublicPort: port.PublishedPort,
      Type: port.Protocol || 'tcp',
    })),
    Labels: Object.assign({}, Labels, {
      'com.docker.swarm.node.id': task.nodeId ?? '',
      'com.docker.swarm.service.id': task.serviceId,
      'com.docker.swarm.service.name': revision.serviceName,
      'com.docker.swarm.task': '',
      'com.docker.swarm.task.id': task.id,
      'com.docker.swarm.task.name': nameOf(container),
    }),
    State: state,
    Status: statusLine(container, now),
    HostConfig: { NetworkMode: 'host' in Networks ? 'host' : 'default' },
    NetworkSettings: { Networks },
    Mounts: everyMount(revision.template.ContainerSpec).map(({ Type = 'bind', Source = '', Target = '', ReadOnly }) =>
      Type === 'bind'
        ? { Type, Source, Destination: Target, RW: !ReadOnly }
        : { Type, Name: Source || undefined, Source: '', Destination: Target, RW: !ReadOnly },
    ),
  };
}

const HEALTH_REMARKS = { starting: ' (health: starting)', healthy: ' (healthy)', none: '' };

function statusLine(container: TaskContainer, now: number): string {
  const { runningAt, endedAt, updatedAt, status } = container.task;
  switch (container.state) {
    case 'running':
      return `Up ${humanDuration(now - (runningAt ?? updatedAt))}${HEALTH_REMARKS[healthOf(container)]}`;
    case 'exited':
      return `Exited (${status.container?.exitCode}) ${humanDuration(now - (endedAt ?? updatedAt))} ago`;
    case 'dead':
      return 'Unknown (its node is down)';
    default:
      return 'Created';
  }
}

function networksOf({ task, networks, state }: TaskContainer): ContainerSummary['NetworkSettings']['Networks'] {
  const { addresses, nodeAddress } = task.status;
  const endpoint = (NetworkID: string, address = ''): ContainerSummary['NetworkSettings']['Networks'][string] => {
    const [IPAddress = '', prefix = 0] = state === 'running' ? address.split('/') : [];
    return { NetworkID, IPAddress, IPPrefixLen: Number(prefix) };
  };
  if (nodeAddress) return { [nodeAddress.networkName]: endpoint(nodeAddress.networkId, nodeAddress.address) };
  if (networks.length === 0) return { bridge: endpoint('') };
  return Object.fromEntries(networks.map(({ id, name }) => [name, endpoint(id, addresses?.[id])]));
}
