import type { ServiceSpec } from '../../core/engine/service-spec.ts';
import { type FileKind, fileReferences } from '../../core/engine/task-files.ts';
import type { ItemOf } from '../../core/protocol/imports.ts';
import { specToSend } from '../../core/protocol/stack-specs.ts';
import { portsFor } from '../networks/ports.ts';
import { portClaims } from '../networks/records.ts';
import { attachmentsOf, resolveNetworks } from '../networks/resolve.ts';
import { attachmentWarnings } from '../networks/service-warnings.ts';
import { createService } from '../services/commands.ts';
import type { ServicesContext } from '../services/context.ts';
import { isJob, modeOf } from '../services/mode.ts';
import { type Service, services } from '../services/records.ts';
import { accept } from '../services/spec/accept.ts';
import { meaningOf } from '../services/spec/inheritance.ts';
import { nameKey } from '../store/names.ts';
import { values } from '../store/store.ts';
import { handleOf } from '../tasks/ids.ts';
import { type Importer, stateOf } from './importer.ts';

/** Files get their IDs here. One that is yet to be imported keeps the Swarm's, which is enough for a check. */
async function accepted(
  { store }: ServicesContext,
  { Name, Spec }: ItemOf<'service'>,
): Promise<{ spec: ServiceSpec; warnings: string[] }> {
  const references = fileReferences(Spec.TaskTemplate?.ContainerSpec);
  const found = await store.getMany(references.map(({ kind, name }) => nameKey(kind, name)));
  const find = (kind: FileKind, name: string): { id: string; name: string } => {
    const at = references.findIndex((each) => each.kind === kind && each.name === name);
    return { id: found[at]?.value ?? references[at]?.id ?? '', name };
  };
  return accept({ value: specToSend({ ...Spec, Name }, Spec, find), unknown: [] }, Name);
}

export const serviceImporter: Importer<ItemOf<'service'>> = {
  async find({ store }, item) {
    const id = await store.get(nameKey('service', item.Name));
    const holder = id && (await store.get(services.at(handleOf(id.value))))?.value;
    return { State: stateOf(holder, holder?.imported?.from, item), Pins: holder?.pins };
  },

  async check(context, item) {
    const { spec, warnings } = await accepted(context, item);
    portsFor({ serviceId: '', serviceName: item.Name }, spec, [], values(await context.store.list(portClaims)));
    return [...warnings, ...attachmentWarnings(attachmentsOf(spec))];
  },

  async create(context, item) {
    const { spec } = await accepted(context, item);
    const tasks = item.Finished;
    const finished = tasks.length > 0 ? { tasks, meaning: meaningOf(await resolveNetworks(context, spec)) } : undefined;
    // Whether the job has finished in the Swarm or still runs there, a run here would be a second.
    const resting: Partial<Service> = isJob(modeOf(spec)) ? { onDemand: { resting: true } } : {};
    await createService(context, spec, {}, { ...resting, imported: { from: item.From, finished }, pins: item.Pins });
  },
};
