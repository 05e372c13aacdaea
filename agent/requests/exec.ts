import { ExecParams, type SignalItem, SignalParams } from '../../core/protocol/exec.ts';
import { messageOf } from '../../core/util/log.ts';
import type { Executor } from '../contracts/executor.ts';
import type { Handler } from '../contracts/module.ts';
import type { HeldTask, Worker } from '../worker/worker.ts';

type Tasks = Pick<Worker, 'tasks'>;

function taskOf(worker: Tasks, taskId: string): HeldTask {
  const task = worker.tasks().find(({ id }) => id === taskId);
  if (task === undefined) throw new Error('the task is no longer on its node');
  return task;
}

export function execHandler(worker: Tasks, executor: Executor): Handler {
  return async (json, send, { log, signal }) => {
    const { taskId, command } = ExecParams.parse(json);
    const task = taskOf(worker, taskId);
    // Its arguments may be private.
    log.info({ task: taskId, program: command[0] }, 'running a command in a task');
    for await (const item of executor.exec(task, command, signal)) await send(item);
  };
}

export function signalHandler(worker: Tasks, executor: Executor): Handler {
  return async (json, send, scope) => {
    const { taskIds, signal } = SignalParams.parse(json);
    for (const taskId of taskIds) {
      const item: SignalItem = { taskId };
      try {
        await executor.kill(taskOf(worker, taskId), signal, scope.signal);
        scope.log.info({ task: taskId, signal }, 'signalled a task');
      } catch (error) {
        item.error = messageOf(error);
      }
      await send(item);
    }
  };
}
