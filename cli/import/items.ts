import type { ServiceSpec } from '../../core/engine/service-spec.ts';
import type { FileKind } from '../../core/engine/task-files.ts';
import type { Item } from '../../core/protocol/imports.ts';
import { groupBy } from '../../core/util/collections.ts';
import { hostnameOf, type Snapshot, type SwarmFile, type SwarmService, stackOf } from '../swarm/snapshot.ts';
import { type Candidate, keyOf } from './candidate.ts';
import { heirsOf } from './hosts.ts';
import { networkCandidate } from './networks.ts';
import { HELPER_LABEL } from './secret-reader.ts';
import { serviceCandidate } from './services.ts';

export interface Selection {
  /** Empty for the whole Swarm. */
  stacks: string[];
  keepSubnets: boolean;
}

export function selectedServices({ services }: Snapshot, { stacks }: Pick<Selection, 'stacks'>): SwarmService[] {
  return services.filter(({ Spec }) => Spec.Labels?.[HELPER_LABEL] === undefined && isIn(stacks, Spec));
}

const isIn = (stacks: string[], spec: Pick<ServiceSpec, 'Labels'>): boolean =>
  stacks.length === 0 || stacks.includes(stackOf(spec) ?? '');

/** All that an import would bring, each thing after what it needs. A stack brings the shared objects that it uses. */
export function candidatesOf(snapshot: Snapshot, selection: Selection): Candidate[] {
  const { stacks } = selection;
  const known = groupBy(selectedServices(snapshot, { stacks: [] }), ({ Spec }) => stackOf(Spec));
  const missing = stacks.find((stack) => !known.has(stack));
  if (missing !== undefined) throw new Error(`The Swarm has no stack ${missing}. "docker stack ls" lists its stacks.`);

  const services = selectedServices(snapshot, selection).map((service) => serviceCandidate(snapshot, service));
  const needed = new Set(services.flatMap(({ needs }) => needs));
  const overlays = snapshot.networks.filter(({ Scope, Ingress }) => Scope === 'swarm' && !Ingress);
  const objects = [
    overlays.map((network) => networkCandidate(snapshot, network, selection.keepSubnets)),
    snapshot.configs.map((config) => fileCandidate('config', config)),
    snapshot.secrets.map((secret) => fileCandidate('secret', secret)),
  ].map((kind) => kind.filter(({ item }) => needed.has(keyOf(item)) || isIn(stacks, item.Spec)));
  const byName = (a: Candidate, b: Candidate): number => a.item.Name.localeCompare(b.item.Name);
  return [hostCandidates(snapshot), ...objects, services].flatMap((kind) => kind.toSorted(byName));
}

function hostCandidates(snapshot: Snapshot): Candidate[] {
  const heirs = heirsOf(snapshot);
  const current = snapshot.nodes.filter(({ ID }) => (heirs.get(ID)?.ID ?? ID) === ID);
  return current.map((node) => {
    const { Labels, Role, Availability } = node.Spec;
    const HasLeft = node.Status.State === 'down';
    const item: Item = {
      Kind: 'host',
      Name: hostnameOf(node),
      From: node.ID,
      Spec: { Labels, Role, Availability },
      HasLeft,
    };
    const refusal = heirs.has(node.ID) ? undefined : 'another host of the Swarm has its name; rename one of them';
    const notes =
      Availability === 'active' ? [] : [`it will join with the availability ${Availability}, and get no tasks`];
    return { item, needs: [], notes, refusal };
  });
}

function fileCandidate(Kind: FileKind, { ID, Spec }: SwarmFile): Candidate {
  const { Name, Labels, Data, Templating, Driver } = Spec;
  const item: Item = { Kind, Name, From: ID, Spec: { Labels, Data: Kind === 'config' ? Data : undefined, Templating } };
  const fix = 'create it here with "docker secret create", and import again';
  const isTemplate = Kind === 'secret' && Boolean(Templating?.Name);
  const obstacle = isTemplate
    ? 'it is a template, which Swarm shows only expanded'
    : Driver?.Name && `its value is with the driver ${Driver.Name}`;
  return obstacle
    ? { item, needs: [], notes: [], refusal: `${obstacle}; ${fix}`, isMadeByHand: true }
    : { item, needs: [], notes: [] };
}
