import { z } from 'zod';
import { ANY_DEVICE, mountPermissions } from '../../core/driver/policy.ts';
import { everyMount } from '../../core/driver/read-options.ts';
import type { NodePolicy } from '../../core/engine/node.ts';
import { text, textMap } from '../../core/engine/scalars.ts';
import type { Contribution, Dependency } from '../contracts/dependency.ts';
import { containerSpecOf, type Task } from '../contracts/task.ts';
import { dial, type Engine, tolerate } from '../engine/engine.ts';
import { requireGranted } from './driver-options.ts';

const NOT_FOUND = 404;

const Volume = z.object({ Driver: text, Options: textMap.nullish() });

/** The engine mounts a volume that exists as it was made, whatever the task says, so the policy must judge that too. */
export class ExistingVolumes implements Dependency {
  readonly #engine: Engine;
  readonly #policy: NodePolicy;

  constructor(engine: Engine, policy: NodePolicy) {
    this.#engine = engine;
    this.#policy = policy;
  }

  async prepare(task: Task, signal: AbortSignal): Promise<Contribution> {
    const { Volumes, AllowDevices } = this.#policy;
    if (Volumes && AllowDevices.includes(ANY_DEVICE)) return {};
    for (const { Type, Source } of everyMount(containerSpecOf(task))) {
      if (Type !== 'volume' || !Source) continue;
      const path = `/volumes/${encodeURIComponent(Source)}`;
      const reply = await this.#engine
        .call((docker, abortSignal) => dial(docker, { method: 'GET', path, abortSignal }), { signal })
        .catch(tolerate(NOT_FOUND));
      if (reply === undefined) continue;
      const { Driver, Options } = Volume.parse(reply);
      const DriverConfig = { Name: Driver, Options: Options ?? {} };
      const permissions = mountPermissions({ Type, Source, VolumeOptions: { DriverConfig } });
      requireGranted(permissions, this.#policy, `the node already has a volume "${Source}", which is `);
    }
    return {};
  }
}
