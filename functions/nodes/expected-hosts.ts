import type { NodeSpec } from '../../core/engine/node.ts';
import { digest } from '../../core/util/ids.ts';
import { partition } from '../store/partition.ts';
import type { Commit, Ref, Stored } from '../store/store.ts';
import type { NodesContext } from './context.ts';
import { commitNodes } from './node-changes.ts';
import type { Node } from './records.ts';

/** A host of an imported Swarm, and what a node of its name is given when it joins. It is stored as it is. */
export interface ExpectedHost {
  hostname: string;
  swarmId: string;
  spec: NodeSpec;
  hasJoined?: true;
}

const expectedHosts = partition<ExpectedHost>('expected-hosts');
/** An agent may report a name of any length, or none, and a key cannot be such. */
export const expectedHostKey = (hostname: string): Ref<ExpectedHost> =>
  expectedHosts.at(digest(hostname.toLowerCase()));

/**
 * The node as the heir of the Swarm's host of its name. Any holder of a join token can claim a name, so a manager's
 * role also takes the manager token. A host that joins a second time gets its old ID back, and nothing else.
 */
function asHeir(node: Node, { swarmId, spec, hasJoined }: ExpectedHost): Node {
  if (hasJoined) return { ...node, swarmId };
  const Role = node.spec.Role === 'manager' ? spec.Role : 'worker';
  return { ...node, swarmId, spec: { Labels: spec.Labels, Role, Availability: spec.Availability } };
}

/** Adds a node that joins, with what an import left for a host of its name. Only one node at a time gets that. */
export async function addNode(context: NodesContext, node: Node): Promise<void> {
  const expected = await context.store.get(expectedHostKey(node.description.Hostname));
  if (!expected || (await heirOf(context, expected.value.swarmId))) {
    return commitNodes(context, [{ before: undefined, after: node }]);
  }
  return commitNodes(context, [{ before: undefined, after: asHeir(node, expected.value) }], markJoined(expected));
}

async function heirOf({ fleet }: NodesContext, swarmId: string): Promise<Node | undefined> {
  return [...(await fleet.nodes()).values()].find((node) => node.swarmId === swarmId);
}

const markJoined =
  (expected: Stored<ExpectedHost>) =>
  (commit: Commit): void =>
    void commit.update<ExpectedHost>(expected, { ...expected.value, hasJoined: true });
