import type { ItemOf, Verdict } from '../../core/protocol/imports.ts';
import { checkLabels } from '../http/labels.ts';
import type { NodesContext } from '../nodes/context.ts';
import { type ExpectedHost, expectedHostKey } from '../nodes/expected-hosts.ts';
import { commitNodes } from '../nodes/node-changes.ts';
import { type Node, nodes } from '../nodes/records.ts';
import { Conflict } from '../store/store.ts';
import type { Importer } from './importer.ts';

async function namesakeOf({ fleet }: NodesContext, { Name }: ItemOf<'host'>): Promise<Node | undefined> {
  const all = [...(await fleet.nodes()).values()];
  return all.find((node) => node.description.Hostname.toLowerCase() === Name.toLowerCase());
}

export const hostImporter: Importer<ItemOf<'host'>> = {
  async find(context, item): Promise<Omit<Verdict, 'Warnings'>> {
    const expected = await context.store.get(expectedHostKey(item.Name));
    if (expected) return { State: expected.value.swarmId === item.From ? 'imported' : 'taken' };
    // Until Swarm has lost the host, its namesake here may be another machine.
    const namesake = await namesakeOf(context, item);
    return { State: namesake && (!item.HasLeft || namesake.swarmId) ? 'taken' : 'absent' };
  },

  async check(context, item) {
    checkLabels(item.Spec.Labels);
    const hasJoined = (await namesakeOf(context, item)) !== undefined;
    return hasJoined ? ['it has joined already, so it gains its labels and keeps its role and availability'] : [];
  },

  async create(context, item) {
    const { store } = context;
    const key = expectedHostKey(item.Name);
    const host: ExpectedHost = { hostname: item.Name, swarmId: item.From, spec: item.Spec };
    const namesake = await namesakeOf(context, item);
    if (!namesake) return void (await store.write((commit) => commit.create(key, host)));

    const before = await store.get(nodes.at(namesake.id));
    if (!before) throw new Conflict();
    const { spec } = before.value;
    const after = {
      ...before.value,
      swarmId: item.From,
      spec: { ...spec, Labels: { ...item.Spec.Labels, ...spec.Labels } },
    };
    await commitNodes(context, [{ before, after }], (commit) => commit.create(key, { ...host, hasJoined: true }));
  },
};
