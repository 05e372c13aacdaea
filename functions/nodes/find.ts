import { isIdPrefix, theOnly } from '../http/lookup.ts';
import type { Access } from '../http/subject.ts';
import type { NodesContext } from './context.ts';
import type { Node } from './records.ts';

export async function findNode({ fleet }: NodesContext, reference: string): Promise<Node> {
  const nodes = await fleet.nodes();
  const exact = nodes.get(reference);
  if (exact) return exact;
  const all = [...nodes.values()];
  const named = all.filter(({ description }) => description.Hostname.toLowerCase() === reference.toLowerCase());
  return theOnly(
    'node',
    reference,
    named.length > 0 ? named : all.filter(({ id }) => isIdPrefix(reference) && id.startsWith(reference)),
  );
}

export async function admitNode(context: NodesContext, { admit }: Access, reference: string): Promise<Node> {
  const node = await findNode(context, reference);
  admit({ kind: 'node', name: node.description.Hostname });
  return node;
}
