import { hasFeature, requestFeature } from '../../core/protocol/features.ts';
import type { NodesContext } from '../nodes/context.ts';
import { nodes } from '../nodes/records.ts';

/** Why the node must not be sent this type of request, if it must not. The record is read, as an upgrade acts at once. */
export async function refusalOf({ store }: NodesContext, nodeId: string, type: string): Promise<string | undefined> {
  const description = (await store.get(nodes.at(nodeId)))?.value.description;
  if (description === undefined || hasFeature(description, requestFeature(type))) return undefined;
  const version = description.Agent ? `, version ${description.Agent.Version},` : '';
  return `the agent on ${description.Hostname}${version} takes no "${type}" requests; upgrade it`;
}
