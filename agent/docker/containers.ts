import type { ContainerInspectInfo } from 'dockerode';
import { z } from 'zod';
import type { Attachment } from '../contracts/task.ts';
import { CALL_TIMEOUT_MS, dial, type Engine, tolerate } from '../engine/engine.ts';
import { NODE_ID_LABEL, TASK_ID_LABEL } from '../engine/labels.ts';
import { endpointSettings } from './networks.ts';

export type Container = ContainerInspectInfo & { Config: { StopTimeout?: number } };

const Created = z.object({ Id: z.string(), Warnings: z.array(z.string()).nullish() });

const NOT_MODIFIED = 304;
const NOT_FOUND = 404;

/** The engine's calls on containers. Finding a container already in the state asked for is no error. */
export class Containers {
  readonly #engine: Engine;

  constructor(engine: Engine) {
    this.#engine = engine;
  }

  find(nameOrId: string, signal: AbortSignal): Promise<Container | undefined> {
    return this.#engine
      .call((docker, abortSignal) => docker.getContainer(encodeURIComponent(nameOrId)).inspect({ abortSignal }), {
        signal,
      })
      .catch(tolerate(NOT_FOUND));
  }

  async listOfNode(nodeId: string, signal: AbortSignal): Promise<{ id: string; taskId: string }[]> {
    const filters = { label: [`${NODE_ID_LABEL}=${nodeId}`, TASK_ID_LABEL] };
    const listed = await this.#engine.call(
      (docker, abortSignal) => docker.listContainers({ all: true, filters, abortSignal }),
      { signal },
    );
    return listed.map(({ Id, Labels }) => ({ id: Id, taskId: Labels[TASK_ID_LABEL] ?? '' }));
  }

  /** It takes no signal, and nor does `start`: the engine would carry on, and leave a container that no one expects. */
  async create(name: string, body: object): Promise<{ id: string; warnings: string[] }> {
    const reply = await this.#engine.call((docker, abortSignal) =>
      dial(docker, { method: 'POST', path: '/containers/create', query: { name }, body, abortSignal }),
    );
    const { Id, Warnings } = Created.parse(reply);
    return { id: Id, warnings: Warnings ?? [] };
  }

  /** Puts a container that has not started on a network. */
  async connect(id: string, attachment: Attachment): Promise<void> {
    const path = `/networks/${encodeURIComponent(attachment.network)}/connect`;
    const body = { Container: id, EndpointConfig: endpointSettings(attachment, await this.#engine.api()) };
    await this.#engine.call((docker, abortSignal) => dial(docker, { method: 'POST', path, body, abortSignal }));
  }

  async start(id: string): Promise<void> {
    await this.#engine
      .call((docker, abortSignal) => docker.getContainer(id).start({ abortSignal }))
      .catch(tolerate(NOT_MODIFIED));
  }

  /** The engine sends the container's own stop signal, and kills it when its own grace has passed. */
  async stop({ Id, Config }: Container, signal: AbortSignal): Promise<void> {
    const timeoutMs = (Config.StopTimeout ?? 0) * 1000 + CALL_TIMEOUT_MS;
    await this.#engine
      .call((docker, abortSignal) => docker.getContainer(Id).stop({ abortSignal }), { signal, timeoutMs })
      .catch(tolerate(NOT_MODIFIED, NOT_FOUND));
  }

  async kill(id: string, name: string, signal: AbortSignal): Promise<void> {
    const request = { method: 'POST', path: `/containers/${id}/kill`, query: { signal: name } } as const;
    await this.#engine.call((docker, abortSignal) => dial(docker, { ...request, abortSignal }), { signal });
  }

  /** Anonymous volumes go with it, as in Swarm. */
  async remove(nameOrId: string, signal: AbortSignal): Promise<void> {
    await this.#engine
      .call(
        (docker, abortSignal) =>
          docker.getContainer(encodeURIComponent(nameOrId)).remove({ force: true, v: true, abortSignal }),
        { signal },
      )
      .catch(tolerate(NOT_FOUND));
  }
}
