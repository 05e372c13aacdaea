import type { Endpoint } from '../../core/protocol/networks.ts';
import { BadTemplate, expandContainer } from '../../core/template/task-templates.ts';
import type { Node } from '../nodes/records.ts';
import type { Revision, Task } from '../tasks/records.ts';

const SHORT_ID_LENGTH = 12;
/** The kernel's limit, so no running container has a longer one. */
const MAX_HOSTNAME_LENGTH = 64;

/** What a task is called on its networks. It is worked out here, so that the tasks of older agents have names too. */
export function namesOf(task: Task, revision: Revision, node: Node): Pick<Endpoint, 'slot' | 'names'> {
  const slot = typeof task.slot === 'number' ? task.slot : undefined;
  const names = [hostnameOf(task, slot, revision, node), task.status.container?.id.slice(0, SHORT_ID_LENGTH)];
  return { slot, names: names.flatMap((name) => (name && name.length <= MAX_HOSTNAME_LENGTH ? name : [])) };
}

function hostnameOf({ id }: Task, slot: number | undefined, revision: Revision, node: Node): string | undefined {
  const { serviceId, serviceName, serviceLabels, template } = revision;
  const Hostname = template.ContainerSpec?.Hostname;
  if (!Hostname?.includes('{{')) return Hostname;
  try {
    return expandContainer(
      { Hostname },
      {
        service: { id: serviceId, name: serviceName, labels: serviceLabels },
        node: { id: node.id, Hostname: node.description.Hostname, Platform: node.description.Platform },
        task: { id, name: `${serviceName}.${slot || node.id}.${id}`, slot },
      },
    ).Hostname;
  } catch (error) {
    if (error instanceof BadTemplate) return undefined;
    throw error;
  }
}
