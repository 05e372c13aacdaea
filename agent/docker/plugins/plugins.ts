import pLimit from 'p-limit';
import { z } from 'zod';
import type { TaskController } from '../../contracts/executor.ts';
import type { Task } from '../../contracts/task.ts';
import { readOrForget } from '../../runtime/state-store.ts';
import type { FetchParts } from '../images/fetch-parts.ts';
import { EnginePlugin } from './engine-plugins.ts';
import { type Claim, type Claims, PluginController } from './plugin-controller.ts';
import { pluginName } from './settings.ts';

const Document = z.array(z.object({ name: z.string(), serviceId: z.string(), revision: z.string().optional() }));

/** The plugins that services have installed. The engine cannot say whose a plugin is, so the agent remembers. */
export class Plugins implements Claims {
  readonly #parts: FetchParts;
  readonly #tasks = new Map<string, Claim>();
  readonly alone = pLimit(1);

  constructor(parts: FetchParts) {
    this.#parts = parts;
  }

  controller(task: Task): TaskController {
    const { serviceId, template } = task.spec;
    this.#tasks.set(task.id, { name: pluginName(template.PluginSpec ?? {}), serviceId });
    return new PluginController(this.#parts, this, task);
  }

  async find(name: string): Promise<Claim | undefined> {
    return (await this.#read()).find((claim) => claim.name === name);
  }

  async save(name: string, claim: Claim | undefined): Promise<void> {
    const others = (await this.#read()).filter((other) => other.name !== name);
    await this.#parts.store.write('plugins', JSON.stringify(claim ? [...others, claim] : others));
  }

  release(taskId: string): Promise<void> {
    this.#tasks.delete(taskId);
    return this.removeUnused();
  }

  /** Removes each plugin whose service has no task left here that names it. */
  async removeUnused(): Promise<void> {
    const isUnused = ({ name, serviceId }: Claim): boolean =>
      ![...this.#tasks.values()].some((user) => user.name === name && user.serviceId === serviceId);
    // Most often there is nothing to do, and no need to wait for another plugin's pull.
    if (!(await this.#read()).some(isUnused)) return;
    await this.alone(async () => {
      for (const { name } of (await this.#read()).filter(isUnused)) {
        await new EnginePlugin(this.#parts, name).remove();
        await this.save(name, undefined);
      }
    });
  }

  async #read(): Promise<Claim[]> {
    return (await readOrForget(this.#parts.store, 'plugins', Document, this.#parts.scope.log)) ?? [];
  }
}
