import { effectiveOptions, IFNAME_OPTION, SYSCTLS_OPTION } from '../../core/engine/endpoint-options.ts';
import type { TaskTemplate } from '../../core/engine/service-spec.ts';
import { hasFeature, NETWORK_DRIVER_OPTIONS } from '../../core/protocol/features.ts';
import { HOST_NETWORK_ID } from '../../core/protocol/networks.ts';
import { messageOf } from '../../core/util/log.ts';
import type { NetworksContext } from './context.ts';
import { reachWarnings } from './reach-warnings.ts';
import type { NetworkedService } from './records.ts';
import { listOfNodes, portWarnings, presentNodes } from './taken-ports.ts';

type Attachment = NonNullable<TaskTemplate['Networks']>[number];

/** What has no effect, as in Swarm, which does not say so. */
function idleParts({ Target, DriverOpts = {} }: Attachment): string[] {
  const isOnHost = Target === HOST_NETWORK_ID;
  const known = isOnHost ? [] : [SYSCTLS_OPTION, IFNAME_OPTION];
  const reason = isOnHost ? 'a task on the host network has no interface of its own' : `use ${known.join(' or ')}`;
  return Object.keys(DriverOpts)
    .filter((key) => !known.includes(key))
    .map((key) => `the network driver option '${key}' has no effect; ${reason}`);
}

function oddAliases({ Aliases = [] }: Attachment): string[] {
  return Aliases.filter((alias) => !/^[\w-]{1,63}(\.[\w-]{1,63})*$/.test(alias)).map(
    (alias) =>
      `the alias '${alias}' is not a DNS name, and is no template or wildcard; use letters, digits, -, _ and dots`,
  );
}

async function outdatedAgents(context: NetworksContext, attachments: Attachment[]): Promise<string[]> {
  const overlays = attachments.filter(({ Target }) => Target !== HOST_NETWORK_ID);
  if (!overlays.some(({ DriverOpts }) => Object.keys(effectiveOptions(DriverOpts)).length > 0)) return [];
  const names = (await presentNodes(context)).flatMap(({ description }) =>
    description.Networking?.Overlay && !hasFeature(description, NETWORK_DRIVER_OPTIONS) ? description.Hostname : [],
  );
  return names.length > 0
    ? [`tasks on ${listOfNodes(names)} get no network driver options; upgrade the agent there`]
    : [];
}

export function attachmentWarnings(attachments: Attachment[] = []): string[] {
  return [...attachments.flatMap(idleParts), ...attachments.flatMap(oddAliases)];
}

/** What the operator should know of the networks and ports of a service that has just been written. */
export async function networkWarnings(context: NetworksContext, service: NetworkedService): Promise<string[]> {
  const attachments = service.spec.TaskTemplate?.Networks ?? [];
  // The write has been made, so a failure here must not look like its own.
  const ofNodes = await Promise.all([
    outdatedAgents(context, attachments),
    portWarnings(context, service),
    reachWarnings(context, service),
  ]).catch((error) => [
    `cannot tell whether the service's ports and network options suit every node: ${messageOf(error)}`,
  ]);
  return [...attachmentWarnings(attachments), ...ofNodes.flat()];
}
