import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import { json, text } from 'node:stream/consumers';
import { z } from 'zod';
import {
  CONTAINER_TUNNEL,
  ContainerCall,
  contentHeaders,
  ExecOptions,
  type ReplyHead,
} from '../../../core/protocol/tunnel/container-calls.ts';
import { partsOf, written } from '../../../core/protocol/tunnel/container-replies.ts';
import { type HttpCall, UPGRADE_HEADERS } from '../../../platform/http-client.ts';
import type { NodeConfig } from '../../config/schema.ts';
import type { Module } from '../../contracts/module.ts';
import { containerNameOf } from '../../contracts/task.ts';
import { parseJson } from '../../control-plane/client.ts';
import { type Engine, EngineRefusal, isRefusal } from '../../engine/engine.ts';
import { TASK_ID_LABEL } from '../../engine/labels.ts';
import type { Scope } from '../../runtime/scope.ts';
import type { Worker } from '../../worker/worker.ts';
import { type Container, Containers } from '../containers.ts';
import { ENGINE_ROUTES, enginePath, refusalOf } from './allowed.ts';
import { carrySession, type Exec, inspectExec } from './session.ts';

const JSON_BODY = { 'content-type': 'application/json' };

export interface CallPorts {
  config: NodeConfig;
  engine: Engine;
}

interface Target {
  container: Container;
  exec?: Exec;
}

/** Makes Engine API calls on this node's task containers, for clients of the cluster. */
export function containerCallsModule(worker: Pick<Worker, 'tasks'>, { config, engine }: CallPorts): Module {
  function check({ name }: ContainerCall, isPrivileged?: boolean): void {
    const refusal = refusalOf(config, name, isPrivileged);
    if (refusal) throw new EngineRefusal(403, refusal);
  }

  /** The container is found from the node's own record of the task, and never from the caller's words. */
  async function targetOf(call: ContainerCall, signal: AbortSignal): Promise<Target> {
    const task = worker.tasks().find(({ id }) => id === call.taskId);
    const container = task && (await new Containers(engine).find(containerNameOf(task), signal));
    if (container?.Config.Labels[TASK_ID_LABEL] !== call.taskId) {
      throw new EngineRefusal(404, `No such container: that of task ${call.taskId} is no longer on its node`);
    }
    if (!ENGINE_ROUTES[call.name].isOnExec) return { container };
    const exec = call.execId === undefined ? undefined : await inspectExec(engine, call.execId, signal);
    if (exec?.ContainerID !== container.Id) throw new EngineRefusal(404, 'No such exec instance');
    check(call, exec.ProcessConfig.privileged);
    return { container, exec };
  }

  async function contentOf(call: ContainerCall, { exec }: Target, tunnel: Duplex, { log }: Scope): Promise<HttpCall> {
    if (call.name === 'upload') return { headers: { 'content-type': 'application/x-tar' }, body: tunnel };
    if (call.name === 'start-exec') {
      const headers = { ...JSON_BODY, ...(!call.start?.Detach && UPGRADE_HEADERS) };
      return { headers, body: JSON.stringify({ ...call.start, Tty: exec?.ProcessConfig.tty }) };
    }
    if (call.name !== 'create-exec') return {};
    // What was checked is what is sent: the engine would also take "privileged", in any letter case.
    const options = ExecOptions.parse(await json(partsOf(tunnel)));
    check(call, options.Privileged);
    // Its arguments may be private.
    log.info({ task: call.taskId, program: options.Cmd[0] }, 'running a command in a task');
    return { headers: JSON_BODY, body: JSON.stringify(options) };
  }

  async function open(call: ContainerCall, tunnel: Duplex, scope: Scope): Promise<[Target, IncomingMessage]> {
    const { signal, log } = scope;
    check(call);
    const target = await targetOf(call, signal);
    if (['kill', 'stop', 'upload', 'download'].includes(call.name)) {
      log.info({ task: call.taskId, call: call.name }, "a client made a call on a task's container");
    }
    const content = await contentOf(call, target, tunnel, scope);
    const { method } = ENGINE_ROUTES[call.name];
    const response = await engine.open(enginePath(call, target.container.Id), { method, signal, ...content });
    const { statusCode = 500 } = response;
    if (statusCode < 400) return [target, response];
    const words = await text(response);
    throw new EngineRefusal(
      statusCode,
      z.object({ message: z.string() }).safeParse(parseJson(words)).data?.message ?? words,
    );
  }

  return {
    tunnels: {
      async [CONTAINER_TUNNEL](params, tunnel, scope) {
        const call = ContainerCall.parse(params);
        try {
          const [target, response] = await open(call, tunnel, scope);
          begin(tunnel, headOf(call, target, response));
          if (target.exec && response.statusCode === 101) {
            return await carrySession(scope, engine, target.exec, response.socket, tunnel);
          }
          for await (const part of await bodyOf(call, response)) await written(tunnel, part);
        } catch (error) {
          if (!isRefusal(error)) throw error;
          begin(tunnel, { status: error.status, headers: {} });
          await written(tunnel, error.message);
        } finally {
          tunnel.unpipe();
        }
      },
    },
  };
}

const begin = (tunnel: Duplex, head: ReplyHead): void => void tunnel.write(`${JSON.stringify(head)}\n`);

function headOf({ name }: ContainerCall, { container, exec }: Target, response: IncomingMessage): ReplyHead {
  const head = {
    // The engine's 304 is for a container that had stopped already.
    status: response.statusCode === 304 ? 204 : Math.max(200, response.statusCode ?? 0),
    headers: contentHeaders(response.headers),
  };
  if (name !== 'logs' && response.statusCode !== 101) return head;
  const hasTerminal = exec ? exec.ProcessConfig.tty : container.Config.Tty;
  // Older engines call both formats raw.
  head.headers['content-type'] = `application/vnd.docker.${hasTerminal ? 'raw' : 'multiplexed'}-stream`;
  return { ...head, output: hasTerminal ? 'terminal' : 'frames' };
}

/** Clients know an exec by an ID that begins with its task's. */
async function bodyOf({ name, taskId }: ContainerCall, response: IncomingMessage): Promise<IncomingMessage | string[]> {
  if (name !== 'create-exec' && name !== 'inspect-exec') return response;
  const field = name === 'create-exec' ? 'Id' : 'ID';
  const reply = z.looseObject({}).parse(await json(response));
  return [JSON.stringify({ ...reply, [field]: `${taskId}${reply[field]}` })];
}
