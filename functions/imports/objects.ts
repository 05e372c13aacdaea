import type { FileKind } from '../../core/engine/task-files.ts';
import type { ItemOf } from '../../core/protocol/imports.ts';
import { randomId } from '../../core/util/ids.ts';
import { givenAddressing, specOf, warningsOf } from '../networks/check-network.ts';
import { refreshDirectory } from '../networks/directory.ts';
import { listNetworks } from '../networks/find.ts';
import { type Addressing, type NetworkSpec, networks } from '../networks/records.ts';
import { addNetwork, addressingFor } from '../networks/registry.ts';
import { checkFile, checkFileSpec, dataOf } from '../secrets/check.ts';
import { files } from '../secrets/records.ts';
import { createFile } from '../secrets/writes.ts';
import type { ServicesContext } from '../services/context.ts';
import { nameKey } from '../store/names.ts';
import { retrying, values } from '../store/store.ts';
import { type Importer, stateOf } from './importer.ts';

async function draftNetwork(
  { store, fleet, settings }: ServicesContext,
  { Name, Spec, Avoid }: ItemOf<'network'>,
): Promise<{ spec: NetworkSpec; addressing: Addressing }> {
  const spec = specOf({ ...Spec, Name });
  const others = [...values(await store.list(networks)), ...Avoid.map((subnet) => ({ name: 'in the Swarm', subnet }))];
  const nodes = [...(await fleet.nodes()).values()];
  return { spec, addressing: addressingFor(settings.addressPool, spec, givenAddressing(Spec), others, nodes) };
}

export const networkImporter: Importer<ItemOf<'network'>> = {
  async find(context, item) {
    const holder = (await listNetworks(context)).find(({ name }) => name.toLowerCase() === item.Name.toLowerCase());
    return { State: stateOf(holder, holder?.importedFrom, item) };
  },
  async check(context, item) {
    await draftNetwork(context, item);
    return warningsOf(item.Spec);
  },
  async create(context, item) {
    const { spec, addressing } = await draftNetwork(context, item);
    await addNetwork(context, { ...spec, id: randomId(context.random), importedFrom: item.From }, addressing);
    if (spec.encrypted) await retrying(context, () => refreshDirectory(context));
  },
};

export const fileImporter: Importer<ItemOf<FileKind>> = {
  async find({ store }, item) {
    const id = await store.get(nameKey(item.Kind, item.Name));
    const holder = id && (await store.get(files(item.Kind).at(id.value)));
    return { State: stateOf(holder, holder?.value.importedFrom, item) };
  },
  async check(_, { Kind, Name, Spec }) {
    // A secret's value is read only once it is known to be wanted.
    if (Spec.Data === undefined) checkFileSpec(Kind, { ...Spec, Name });
    else checkFile(Kind, { ...Spec, Name }, dataOf(Spec));
    return [];
  },
  async create(context, { Kind, Name, Spec, From }) {
    await createFile(context, Kind, { ...Spec, Name }, From);
  },
};
