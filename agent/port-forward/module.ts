import { spawn } from 'node:child_process';
import { once } from 'node:events';
import type { Duplex } from 'node:stream';
import { text } from 'node:stream/consumers';
import type { ContainerInspectInfo } from 'dockerode';
import { PORT_FORWARD_TUNNEL, PortForwardParams } from '../../core/protocol/tunnel/port-forward.ts';
import { messageOf } from '../../core/util/log.ts';
import type { NodeConfig } from '../config/schema.ts';
import type { Module, TunnelHandler } from '../contracts/module.ts';
import { containerNameOf } from '../contracts/task.ts';
import { parseEndpoint } from '../engine/endpoint.ts';
import { dial, type Engine, tolerate } from '../engine/engine.ts';
import { ownProgram } from '../runtime/own-program.ts';
import type { Worker } from '../worker/worker.ts';
import { RELAY_COMMAND } from './relay-command.ts';

/** Each is a process. */
const MAX_RELAYS = 16;

export interface PortForwardPorts {
  engine: Engine;
  config: NodeConfig;
}

/** Lets a client reach one port of one of this node's tasks, as if from inside its container. */
export function portForwardModule({ engine, config }: PortForwardPorts, worker: Pick<Worker, 'tasks'>): Module {
  let relays = 0;

  async function containerOf(taskId: string, signal: AbortSignal): Promise<ContainerInspectInfo> {
    const task = worker.tasks().find(({ id }) => id === taskId);
    if (!task) throw new Error('it does not have that task');
    const name = encodeURIComponent(containerNameOf(task));
    const container = await engine
      .call((docker, abortSignal) => docker.getContainer(name).inspect({ abortSignal }), { signal })
      .catch(tolerate(404));
    if (!container?.State.Running) throw new Error("the task's container is not running");
    return container;
  }

  const forward: TunnelHandler = async (params, stream, { signal }) => {
    const { taskId, port } = PortForwardParams.parse(params);
    if (!config.allow_exec) throw new Error('its configuration sets allow_exec to false, which refuses port-forward');
    if (!parseEndpoint(config.endpoint)?.socketPath)
      throw new Error("port-forward needs the agent on its engine's host");
    const { Id, HostConfig, NetworkSettings } = await containerOf(taskId, signal);
    // Every port of the host, or of some other container, would be in reach.
    if (/^(host$|container:)/.test(HostConfig.NetworkMode ?? '') || !NetworkSettings.SandboxKey) {
      throw new Error(`the task has no network of its own to forward into; it uses "${HostConfig.NetworkMode}"`);
    }
    if (relays >= MAX_RELAYS) throw new Error(`it forwards ${MAX_RELAYS} ports already, which is the limit`);
    const request = { method: 'POST', path: `/containers/${Id}/wait` } as const;
    const limits = { signal, timeoutMs: Number.POSITIVE_INFINITY };
    const stopped = engine.call((docker, abortSignal) => dial(docker, { ...request, abortSignal }), limits);
    relays++;
    await relay(NetworkSettings.SandboxKey, port, stream, stopped, signal).finally(() => relays--);
  };

  return { tunnels: { [PORT_FORWARD_TUNNEL]: forward } };
}

async function relay(
  namespace: string,
  port: number,
  stream: Duplex,
  stopped: Promise<unknown>,
  signal: AbortSignal,
): Promise<void> {
  const command = [`--net=${namespace}`, '--', ...ownProgram(), RELAY_COMMAND, String(port)];
  const child = spawn('nsenter', command, { env: { PATH: process.env.PATH }, signal, killSignal: 'SIGKILL' });
  // The client then takes its new connections to the task's successor.
  const finish = (): void => void child.kill('SIGTERM');
  stopped.then(finish, finish);
  stream.pipe(child.stdin.on('error', () => {}));
  child.stdout.pipe(stream, { end: false });
  try {
    const [[status], complaint] = await Promise.all([once(child, 'close'), text(child.stderr)]);
    if (status) throw new Error(complaint.trim());
  } catch (error) {
    throw new Error(`cannot enter the task's network, which takes root and nsenter: ${messageOf(error)}`);
  } finally {
    stream.unpipe();
  }
}
