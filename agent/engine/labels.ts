import { containerNameOf, type Task } from '../contracts/task.ts';

export const TASK_ID_LABEL = 'com.docker.swarm.task.id';
export const NODE_ID_LABEL = 'com.docker.swarm.node.id';

export function swarmLabels(task: Task): Record<string, string> {
  return {
    'com.docker.swarm.task': '',
    [TASK_ID_LABEL]: task.id,
    'com.docker.swarm.task.name': containerNameOf(task),
    [NODE_ID_LABEL]: task.nodeId,
    'com.docker.swarm.service.id': task.spec.serviceId,
    'com.docker.swarm.service.name': task.spec.serviceName,
  };
}
