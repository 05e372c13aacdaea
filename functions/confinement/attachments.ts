import type { ServiceSpec } from '../../core/engine/service-spec.ts';
import { HOST_NETWORK_ID } from '../../core/protocol/networks.ts';
import { type Holdings, isOwn, lookUp } from './holdings.ts';
import { stackIn } from './labels.ts';
import { exactly, foreign, judgeName, judgeReference, overlap, type Pattern, patternOf } from './names.ts';
import type { Refusal } from './refusal.ts';

type Attachment = NonNullable<ServiceSpec['Networks']>[number];

function attachmentsIn({ TaskTemplate, Networks = [] }: ServiceSpec): (Attachment & { field: string })[] {
  return [
    ...(TaskTemplate?.Networks ?? []).map((each, at) => ({ ...each, field: `TaskTemplate.Networks[${at}]` })),
    ...Networks.map((each, at) => ({ ...each, field: `Networks[${at}]` })),
  ];
}

function isShared(holdings: Holdings, { Target }: Attachment): boolean {
  const network = lookUp(holdings.network, Target);
  return network !== undefined && !isOwn(holdings, network.stack) && holdings.scope.networks.includes(network.id);
}

export const isOnHost = (holdings: Holdings, spec: ServiceSpec): boolean =>
  attachmentsIn(spec).some(({ Target }) => lookUp(holdings.network, Target)?.id === HOST_NETWORK_ID);

export function judgeNetworks(holdings: Holdings, spec: ServiceSpec): Refusal[] {
  return attachmentsIn(spec).flatMap((attachment): Refusal[] => {
    const { Target = '' } = attachment;
    const field = `${attachment.field}.Target`;
    const network = lookUp(holdings.network, Target);
    if (network?.id === HOST_NETWORK_ID) return [{ field, right: 'host.namespace' }];
    return isShared(holdings, attachment) ? [] : judgeReference(holdings, field, Target, network);
  });
}

/** Others on a shared network resolve a service's aliases and host name, perhaps ahead of the names that they meant. */
export function judgeSharedNames(holdings: Holdings, spec: ServiceSpec): Refusal[] {
  const shared = attachmentsIn(spec).filter((attachment) => isShared(holdings, attachment));
  const others = holdings.services.filter((service) => !isOwn(holdings, stackIn(service.spec.Labels)));
  const judgeOne = (field: string, name: Pattern): Refusal[] =>
    others.some((other) => overlap(name, exactly(other.spec.Name ?? '')))
      ? foreign(field, 'another service has this name')
      : judgeName(holdings, field, name);
  const hostname = shared.length > 0 && spec.TaskTemplate?.ContainerSpec?.Hostname;
  return [
    ...shared.flatMap(({ Aliases = [], field }) =>
      Aliases.flatMap((alias, at) => judgeOne(`${field}.Aliases[${at}]`, exactly(alias))),
    ),
    ...(hostname ? judgeOne('TaskTemplate.ContainerSpec.Hostname', patternOf(hostname, spec.Name)) : []),
  ].map((refusal) => ({ ...refusal, advice: `on a shared network, ${refusal.advice}` }));
}

function mapAttachments(spec: ServiceSpec, change: (attachment: Attachment) => Attachment): ServiceSpec {
  const { TaskTemplate: template, Networks } = spec;
  return {
    ...spec,
    ...(Networks && { Networks: Networks.map(change) }),
    ...(template?.Networks && { TaskTemplate: { ...template, Networks: template.Networks.map(change) } }),
  };
}

/** With its networks named by ID, so that the write joins those that were judged. */
export const pinned = (holdings: Holdings, spec: ServiceSpec): ServiceSpec =>
  mapAttachments(spec, (each) => ({ ...each, Target: lookUp(holdings.network, each.Target)?.id ?? each.Target }));

const isShort = (spec: ServiceSpec, alias: string): boolean => `${stackIn(spec.Labels)}_${alias}` === spec.Name;

/**
 * A stack file gives `shop_db` the alias `db` on each of its networks, and cannot say otherwise. On a shared network
 * that would answer for every other stack's `db`, so it is left out there.
 */
export function withoutShortAlias(holdings: Holdings, spec: ServiceSpec): ServiceSpec {
  return mapAttachments(spec, (attachment) => {
    if (!isShared(holdings, attachment)) return attachment;
    const { Aliases = [], ...rest } = attachment;
    const kept = Aliases.filter((alias) => !isShort(spec, alias));
    return kept.length > 0 ? { ...rest, Aliases: kept } : rest;
  });
}

/** Only when the service joins the network, since no stack file could avoid the warning. */
export function aliasWarnings(holdings: Holdings, wanted: ServiceSpec, current: ServiceSpec = {}): string[] {
  const joined = attachmentsIn(current).map(({ Target }) => lookUp(holdings.network, Target));
  return attachmentsIn(wanted).flatMap((attachment) => {
    const network = lookUp(holdings.network, attachment.Target);
    const alias = attachment.Aliases?.find((each) => isShort(wanted, each));
    if (!alias || !isShared(holdings, attachment) || joined.includes(network)) return [];
    return `the alias ${alias} is left out on the shared network ${network?.name}; use the name ${wanted.Name} there`;
  });
}
