import { everyMount } from '../../core/driver/read-options.ts';
import { parseConstraint } from '../../core/engine/constraints.ts';
import { groupBy, unique } from '../../core/util/collections.ts';
import { localDataOf } from '../swarm/local-data.ts';
import { hostnameOf, type SwarmService } from '../swarm/snapshot.ts';
import type { Draft } from './draft.ts';

interface Where {
  constraints: string[];
  maxPerNode?: number;
}

/** The service's constraints in Swarm's terms, and those that keep it with its data. */
export function placementOf(service: SwarmService, draft: Draft): Where {
  const { Name, TaskTemplate } = service.Spec;
  const { Constraints = [], MaxReplicas } = TaskTemplate?.Placement ?? {};
  const own = Constraints.map((constraint) => inSwarmsTerms(constraint, Name, draft));
  const pin = pinToData(service, draft);
  return {
    constraints: unique([...own, ...pin.constraints]),
    maxPerNode: pin.maxPerNode ?? (MaxReplicas || undefined),
  };
}

function inSwarmsTerms(constraint: string, service: string, draft: Draft): string {
  const { key, equals, value } = parseConstraint(constraint);
  carryLabel(key, draft);
  if (key.toLowerCase() !== 'node.id') return constraint;
  const id = draft.stack.heirs.get(value.toLowerCase()) ?? value.toLowerCase();
  const node = draft.stack.nodes.find(({ ID }) => ID === id);
  if (node) return `node.hostname${equals ? '==' : '!='}${hostnameOf(node)}`;
  draft.note(service, `${constraint} names no node of this cluster, and is left as it is`);
  return constraint;
}

/** A host that joins a swarm has no labels. */
export function carryLabel(key: string, draft: Draft): void {
  const [, label] = /^node\.labels\.(.+)$/i.exec(key) ?? [];
  for (const node of draft.stack.nodes) {
    const { Labels } = node.Spec;
    if (label && Object.hasOwn(Labels, label)) labelNode(hostnameOf(node), label, Labels[label], draft);
  }
}

function labelNode(host: string, label: string, value: string | undefined, draft: Draft): void {
  draft.step('docker', 'node', 'update', '--label-add', `${label}=${value}`, host);
}

function pinToData(service: SwarmService, draft: Draft): Where {
  const { Name, Mode, TaskTemplate } = service.Spec;
  const mounted = { Name, TaskTemplate: { ContainerSpec: { Mounts: everyMount(TaskTemplate?.ContainerSpec) } } };
  const [data] = localDataOf({ ...draft.stack, services: [{ ...service, Spec: mounted }] });
  // A global service comes back to every host by itself.
  if (!data || Mode?.Global || Mode?.GlobalJob) return { constraints: [] };
  const keeps = `it keeps data in ${data.sources.join(', ')}`;
  // An imported service may have had no task here yet.
  const pinned = draft.stack.pins.find(({ Service }) => Service === Name)?.Pins.Homes ?? [];
  const unseen = pinned.filter(({ Slot }) => !data.holders.some(({ slot }) => slot === Slot));
  const homes = [...data.holders.flatMap(({ hostname }) => hostname ?? []), ...unseen.map(({ Hostname }) => Hostname)];
  const hosts = groupBy(homes.toSorted(), (host) => host);
  const names = [...hosts.keys()];
  if (names.length === 0) {
    draft.note(Name, `${keeps}, and no task shows on which host; see that a constraint keeps it there`);
    return { constraints: [] };
  }
  draft.note(Name, `${keeps}, so it runs only on ${names.join(', ')}; stop it in Starling before Swarm starts it`);
  if (names.length === 1) return { constraints: [`node.hostname==${names[0]}`] };

  // Constraints cannot say "or", so the hosts share a label.
  const label = `data.${labelPart(Name)}`;
  for (const host of names) labelNode(host, label, 'true', draft);
  if (data.sources.some((source) => source.includes('{{'))) {
    draft.note(Name, 'Swarm cannot tie a slot to a host, so check that each task has found its own volume');
  }
  const maxPerNode = Math.max(...[...hosts.values()].map((tasks) => tasks.length));
  return { constraints: [`node.labels.${label}==true`], maxPerNode };
}

export const labelPart = (name: string): string => name.replace(/[^\w.-]/g, '_');
