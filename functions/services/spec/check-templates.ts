import type { ContainerSpec } from '../../../core/engine/container-spec.ts';
import { expandContainer } from '../../../core/template/task-templates.ts';
import { ID_LENGTH } from '../../../core/util/ids.ts';
import { refusingBadTemplates } from '../../http/checks.ts';

/** A trial expansion. As in Swarm it sees no labels, which can be taken away with no new tasks. */
export function checkTemplates(container: ContainerSpec, name: string): void {
  const id = '0'.repeat(ID_LENGTH);
  refusingBadTemplates(() =>
    expandContainer(container, {
      service: { id, name, labels: {} },
      node: { id, Hostname: 'h'.repeat(63), Platform: { Architecture: 'x86_64', OS: 'linux' } },
      task: { id, name: `${name}.1.${id}`, slot: 1 },
    }),
  );
}
