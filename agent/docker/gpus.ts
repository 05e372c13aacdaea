import { z } from 'zod';
import type { GenericResource } from '../../core/engine/scalars.ts';
import type { Logger } from '../../core/util/log.ts';
import { DEFAULT_NVIDIA_RUNTIME } from '../config/schema.ts';
import type { Contribution, Dependency } from '../contracts/dependency.ts';
import { type Task, TaskFailure } from '../contracts/task.ts';
import { dial, type Engine } from '../engine/engine.ts';

const Info = z.object({ Runtimes: z.record(z.string(), z.unknown()).nullish() });

const kindOf = ({ NamedResourceSpec, DiscreteResourceSpec }: GenericResource): string =>
  (NamedResourceSpec ?? DiscreteResourceSpec)?.Kind ?? '';

/** The generic resources that are GPUs, unless their kind names another maker. */
function gpusOf({ genericResources }: Task): GenericResource[] {
  return genericResources.filter((resource) => /^(nvidia.*)?gpus?$/i.test(kindOf(resource)));
}

/**
 * What runs a task with its GPUs, or `undefined` if nothing says that they are NVIDIA's and the engine has no runtime
 * for those: a stack that only counts "gpu" then works as it does in Swarm.
 */
export function gpuRequest(task: Task, runtime: string, engineRuntimes: string[]): Contribution | undefined {
  const gpus = gpusOf(task);
  if (!engineRuntimes.includes(runtime)) {
    if (runtime === DEFAULT_NVIDIA_RUNTIME && !gpus.some((gpu) => /nvidia/i.test(kindOf(gpu)))) return undefined;
    throw new TaskFailure(
      `the task was given GPUs, and the engine has no runtime "${runtime}"; install NVIDIA's container toolkit, or set nvidia_runtime`,
    );
  }
  const ids = gpus.flatMap(({ NamedResourceSpec }) => NamedResourceSpec?.Value ?? []);
  return { hostConfig: { Runtime: runtime }, env: ids.length > 0 ? [`NVIDIA_VISIBLE_DEVICES=${ids.join(',')}`] : [] };
}

/** Runs the tasks that were given GPUs under the node's `nvidia_runtime`. */
export class Gpus implements Dependency {
  readonly #log: Logger;
  readonly #engine: Engine;
  readonly #runtime: string;

  constructor(log: Logger, engine: Engine, runtime: string) {
    this.#log = log;
    this.#engine = engine;
    this.#runtime = runtime;
  }

  async prepare(task: Task, signal: AbortSignal): Promise<Contribution> {
    if (gpusOf(task).length === 0) return {};
    const info = await this.#engine.call(
      (docker, abortSignal) => dial(docker, { method: 'GET', path: '/info', abortSignal }),
      { signal },
    );
    const request = gpuRequest(task, this.#runtime, Object.keys(Info.parse(info).Runtimes ?? {}));
    if (!request) this.#log.warn({ task: task.id }, 'the engine has no nvidia runtime, so the task gets its default');
    return request ?? {};
  }
}
