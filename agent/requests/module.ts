import { EXEC_REQUEST, SIGNAL_REQUEST } from '../../core/protocol/exec.ts';
import { LOGS_REQUEST, ORDERED_LOGS_REQUEST } from '../../core/protocol/logs.ts';
import type { Executor } from '../contracts/executor.ts';
import type { Handler, Module, NodeContext } from '../contracts/module.ts';
import type { Worker } from '../worker/worker.ts';
import { execHandler, signalHandler } from './exec.ts';
import { logsHandler, orderedLogsHandler } from './logs.ts';
import { Responder } from './responder.ts';

/** Answers the requests of every module, and has those that are about tasks. */
export function requestsModule(node: NodeContext, worker: Pick<Worker, 'tasks'>, executor: Executor): Module {
  const handlers = (): Map<string, Handler> =>
    new Map(node.modules().flatMap(({ requests = {} }) => Object.entries(requests)));
  const responder = new Responder(node.sessionScope, node.controlPlane, handlers);
  return {
    requests: {
      [LOGS_REQUEST]: logsHandler(worker, executor),
      [ORDERED_LOGS_REQUEST]: orderedLogsHandler(worker, executor),
      [EXEC_REQUEST]: execHandler(worker, executor),
      [SIGNAL_REQUEST]: signalHandler(worker, executor),
    },
    receive: (body) => responder.receive(body),
  };
}
