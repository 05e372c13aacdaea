import type { Contribution, Dependency } from '../contracts/dependency.ts';
import type { TaskController, TaskExecutor } from '../contracts/executor.ts';
import type { Observation, Task } from '../contracts/task.ts';

type Step<T> = (dependency: Dependency) => Promise<T> | undefined;

async function inTurn<T>(dependencies: Dependency[], step: Step<T>): Promise<T[]> {
  const results: T[] = [];
  for (const dependency of dependencies) {
    const pending = step(dependency);
    if (pending) results.push(await pending);
  }
  return results;
}

/** The task's controller, with its dependencies prepared in their order and released in the reverse. */
export function controllerWith(dependencies: Dependency[], executor: TaskExecutor, task: Task): TaskController {
  for (const dependency of dependencies) dependency.adopt?.(task);
  const controller = executor.controller(task, {
    prepare: (expanded, signal) => inTurn(dependencies, (each) => each.prepare?.(expanded, signal)),
    confirm: (signal) => inTurn<Contribution>(dependencies, (each) => each.confirm?.(task, signal)),
    restore: async (signal) => void (await inTurn(dependencies, (each) => each.restore?.(task, signal))),
    fault: () => dependencies.map((each) => each.faultOf?.(task)).find(Boolean),
  });
  const observed = (seen: Observation): Observation =>
    Object.assign({}, seen, ...dependencies.map((each) => each.observe?.(task)));
  const release = (isRemoved: boolean): Promise<unknown> =>
    inTurn(dependencies.toReversed(), (each) =>
      Boolean(each.isHeldUntilRemoved) === isRemoved ? each.release?.(task) : undefined,
    );

  return {
    prepare: async (signal) => observed(await controller.prepare(signal)),
    start: async (signal) => observed(await controller.start(signal)),
    wait: (signal) =>
      Promise.race([controller.wait(signal), ...dependencies.flatMap((each) => each.hold?.(task) ?? [])]),
    prepareRerun: controller.prepareRerun?.bind(controller),
    async shutdown(signal) {
      await inTurn(dependencies, (each) => each.drain?.(task, signal));
      const seen = await controller.shutdown(signal);
      await release(false);
      return seen;
    },
    async remove(signal) {
      await controller.remove(signal);
      await release(true);
    },
  };
}
