import type { Executor } from '../contracts/executor.ts';
import type { NodeContext } from '../contracts/module.ts';
import { Reachability } from './reachability.ts';
import { StatusReporter } from './status-reporter.ts';
import { Worker } from './worker.ts';

export function workerModule(node: NodeContext, executor: Executor): Worker {
  const { scope, sessionScope, store, controlPlane } = node;
  return new Worker(scope, {
    executor,
    store,
    dependencies: () => node.modules().flatMap(({ dependencies = [] }) => dependencies),
    listener: new StatusReporter(sessionScope, controlPlane),
    reachability: new Reachability(scope.clock, controlPlane),
  });
}
