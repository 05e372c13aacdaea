import type { ServiceSpec } from '../../core/engine/service-spec.ts';
import { fileReferences } from '../../core/engine/task-files.ts';
import { isTerminal } from '../../core/engine/task-state.ts';
import { type Finished, type Home, type Item, MAX_HOMES, type Pins } from '../../core/protocol/imports.ts';
import { groupBy, unique } from '../../core/util/collections.ts';
import { isGlobal, isJob, modeOf } from '../../functions/services/mode.ts';
import { type LocalData, localDataOf, sharedSourcesOf } from '../swarm/local-data.ts';
import type { Snapshot, SwarmService, SwarmTask } from '../swarm/snapshot.ts';
import { type Candidate, keyOf } from './candidate.ts';
import { heirsOf } from './hosts.ts';

/** Every cluster has it. */
const HOST_NETWORK = 'host';

export function serviceCandidate(snapshot: Snapshot, service: SwarmService): Candidate {
  const tasks = snapshot.tasks.filter(({ ServiceID }) => ServiceID === service.ID);
  const Spec = withNetworkNames(snapshot, service.Spec);
  const [data] = localDataOf({ ...snapshot, services: [service], tasks });
  const homes = data && pinsOf(snapshot, data);
  const shared = sharedSourcesOf(Spec.TaskTemplate);
  const Pins = shared.length > 0 ? { Homes: [], ...homes, Held: true } : homes;
  const Finished = finishedOf(snapshot, Spec, tasks);
  const item: Item = { Kind: 'service', Name: service.Spec.Name, From: service.ID, Spec, Pins, Finished };

  const networks = (Spec.TaskTemplate?.Networks ?? []).map(({ Target = '' }) => Target);
  const needs = [
    ...networks.filter((Name) => Name !== HOST_NETWORK).map((Name) => keyOf({ Kind: 'network', Name })),
    ...fileReferences(Spec.TaskTemplate?.ContainerSpec).map(({ kind, name }) => keyOf({ Kind: kind, Name: name })),
  ];
  const notes = [
    ...(data && homes ? dataNotes(data, homes) : []),
    ...(shared.length > 0 ? [holdNote(service, shared)] : []),
    ...runNotes(service, tasks, Finished),
    ...otherNotes(snapshot, service),
  ];
  return {
    item,
    needs: unique(needs),
    notes,
    refusal: refusalOf(Spec, Math.max(Pins?.Homes.length ?? 0, Finished.length)),
  };
}

function withNetworkNames({ networks }: Snapshot, { Networks: outdated, ...spec }: ServiceSpec): ServiceSpec {
  const Networks = (spec.TaskTemplate?.Networks ?? outdated)?.map((attachment) => ({
    ...attachment,
    Target: networks.find(({ Id }) => Id === attachment.Target)?.Name ?? attachment.Target,
  }));
  return { ...spec, TaskTemplate: { ...spec.TaskTemplate, Networks } };
}

function refusalOf({ TaskTemplate }: ServiceSpec, slots: number): string | undefined {
  if (slots > MAX_HOMES)
    return `it has ${slots} slots with data or a finished task, and an import carries ${MAX_HOMES}`;
  const volume = TaskTemplate?.ContainerSpec?.Mounts?.find(({ Type }) => Type === 'cluster');
  return (
    volume &&
    `Swarm controls its cluster volume ${volume.Source}; stop it there, then create the volume and the service here`
  );
}

function pinsOf(snapshot: Snapshot, { service: { Spec }, holders }: LocalData): Pins {
  const heirs = heirsOf(snapshot);
  // A service that is scaled down keeps the first of these.
  const inOrder = holders.toSorted((a, b) => Number(b.isRunning) - Number(a.isRunning));
  const homes = inOrder.map(
    ({ slot, nodeId, hostname }): Home => ({
      Slot: slot,
      Node: heirs.get(nodeId)?.ID ?? nodeId,
      Hostname: hostname ?? nodeId,
    }),
  );
  const Homes = [...new Map(homes.map((home) => [home.Slot ?? home.Node, home])).values()];
  if (isGlobal(modeOf(Spec))) return Homes.length > 0 ? { Homes } : { Homes, OthersWait: true };
  const slots = Spec.Mode?.Replicated?.Replicas ?? Spec.Mode?.ReplicatedJob?.TotalCompletions ?? 1;
  return slots === 0 || Homes.length < slots ? { Homes, OthersWait: true } : { Homes };
}

/** The slots whose last task ended by itself, and was given no successor. A job rests as a whole instead. */
function finishedOf(snapshot: Snapshot, spec: ServiceSpec, tasks: SwarmTask[]): Finished[] {
  const { Condition = 'any', MaxAttempts } = spec.TaskTemplate?.RestartPolicy ?? {};
  if (isJob(modeOf(spec)) || (Condition === 'any' && !MaxAttempts)) return [];
  const heirs = heirsOf(snapshot);
  const slotOf = ({ Slot, NodeID = '' }: SwarmTask): Finished['Slot'] => Slot ?? heirs.get(NodeID)?.ID ?? NodeID;
  const kept = tasks.filter(({ DesiredState }) => DesiredState !== 'remove');
  const inOrder = kept.toSorted((a, b) => Date.parse(a.CreatedAt) - Date.parse(b.CreatedAt));
  return [...groupBy(inOrder, slotOf)].flatMap(([Slot, history]): Finished[] => {
    const last = history.at(-1);
    const State = last?.Status.State;
    // Until Swarm has given the task up, it may yet replace it.
    const isOver =
      last?.DesiredState === 'shutdown' || Condition === 'none' || (Condition === 'on-failure' && State === 'complete');
    return isOver && (State === 'complete' || State === 'failed') ? [{ Slot, State }] : [];
  });
}

export function homesInWords({ Homes }: Pins): string {
  const words = Homes.toSorted((a, b) => (a.Slot ?? 0) - (b.Slot ?? 0) || a.Hostname.localeCompare(b.Hostname)).map(
    ({ Slot, Hostname }) => (Slot === undefined || Homes.length === 1 ? Hostname : `${Hostname} (slot ${Slot})`),
  );
  return words.join(', ');
}

function dataNotes({ service, sources, earlierHosts }: LocalData, pins: Pins): string[] {
  const what = sources.join(', ');
  const fix = `"starling pin add ${service.Spec.Name} HOST" says where it is`;
  if (pins.Homes.length === 0) return [`it waits, since Swarm does not say which host holds ${what}; ${fix}`];
  return [
    `it starts only on ${homesInWords(pins)}, for the data in ${what}`,
    ...(pins.OthersWait ? [`its other slots wait, since Swarm does not say which host holds their data; ${fix}`] : []),
    ...(earlierHosts.length > 0 ? [`it once ran on ${earlierHosts.join(', ')}, which may hold older data`] : []),
  ];
}

function holdNote({ Spec }: SwarmService, shared: string[]): string {
  const fix = `stop it in Swarm, and then run "starling pin lift ${Spec.Name}"`;
  return `it is held, so that two clusters do not write to ${shared.join(', ')}; ${fix}`;
}

function runNotes({ Spec }: SwarmService, tasks: SwarmTask[], finished: Finished[]): string[] {
  if (!isJob(modeOf(Spec))) {
    return finished.length > 0
      ? [`${finished.length} of its tasks ended in Swarm, and will not run again until an update`]
      : [];
  }
  const isUnderWay = tasks.some(({ Status }) => !isTerminal(Status.State));
  return [
    `the job ${isUnderWay ? 'is still under way in Swarm, and is not run here' : 'is not run again'}; "starling run ${Spec.Name}" runs it`,
  ];
}

function otherNotes({ networks }: Snapshot, { Spec, Endpoint, UpdateStatus }: SwarmService): string[] {
  const asked = (Spec.EndpointSpec?.Ports ?? []).map(({ PublishedPort }) => PublishedPort);
  const published = (Endpoint?.Ports ?? []).filter(({ PublishMode }) => PublishMode !== 'host');
  const drawn = published.filter(({ PublishedPort }) => !asked.includes(PublishedPort));
  const isIngressEncrypted = networks.some(({ Ingress, Options }) => Ingress && Options?.encrypted !== undefined);
  return [
    ...drawn.map(({ PublishedPort }) => `Swarm chose its port ${PublishedPort}, and it may get another here`),
    ...(published.length > 0 && isIngressEncrypted ? ["Swarm's ingress network is encrypted, and is not copied"] : []),
    ...(/^(updating|paused|rollback_(started|paused))$/.test(UpdateStatus?.State ?? '')
      ? ['its update in Swarm is unfinished, and every task here gets the latest spec']
      : []),
  ];
}
