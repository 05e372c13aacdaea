import type { CsiInfo } from '../../core/engine/node.ts';
import { isTerminal } from '../../core/engine/task-state.ts';
import { CSI_TIMEOUT_MS } from '../../core/protocol/volumes.ts';
import { earliest } from '../../core/util/collections.ts';
import type { Node } from '../nodes/records.ts';
import { isLive } from '../tasks/ledger-entries.ts';
import type { Task } from '../tasks/records.ts';
import { excludesOthers, isWithin, pluginOn } from './access.ts';
import type { Publication, Setback, Step, Volume } from './records.ts';

/** For the request to reach its node. */
const START_WITHIN_MS = 10_000;
/** For the reply to come back, and for the clocks of two functions to differ. */
const SLACK_MS = 5000;

export interface VolumeView {
  volume: Volume;
  /** Its users' tasks. One that is missing has been deleted. */
  tasks: ReadonlyMap<string, Task>;
  nodes: ReadonlyMap<string, Node>;
  now: number;
  newId(): string;
}

export interface VolumeDecision {
  /** Undefined once nothing is left of it. */
  volume: Volume | undefined;
  wakeAt?: number;
}

/** Moves every publication on as far as it can go with no call to the plugin, and then hands out the next call. */
export function decideVolume(view: VolumeView): VolumeDecision {
  const { now } = view;
  const call = view.volume.call && view.volume.call.until > now ? view.volume.call : undefined;
  const mayExist = (!call && view.volume.call?.method === 'create') || view.volume.mayExist;
  const volume = advance({ ...view, volume: { ...view.volume, call, mayExist, waitsFor: undefined } });
  if (volume.removed) return { volume: undefined };
  if (call) return { volume, wakeAt: call.until };

  const isIdle = Object.keys(volume.publications).length === 0;
  if (volume.deleting && isIdle && !volume.created && !volume.mayExist) return { volume: undefined };
  const steps = stepsOf(volume, isIdle);
  const due = steps.find(({ setback }) => (setback?.retryAt ?? 0) <= now);
  if (!due) return { volume, wakeAt: earliest(steps.map(({ setback }) => setback?.retryAt)) };
  return begin({ ...view, volume }, due);
}

/** Whether nothing is under way and no task uses it, so that no lost wake-up could be holding it up. */
export function isAtRest({ created, deleting, publications }: Volume): boolean {
  return created !== undefined && !deleting && Object.keys(publications).length === 0;
}

function advance(view: VolumeView): Volume {
  const { volume, tasks, nodes } = view;
  let { waitsFor } = volume;
  // A state that the control plane wrote does not show that the container has stopped. Only the node's word does.
  const holding = Object.entries(volume.users).filter(([id]) => {
    const task = tasks.get(id);
    return task && !(isTerminal(task.status.state) && task.letGo);
  });

  const publications = Object.entries(volume.publications).flatMap(([nodeId, publication]): [string, Publication][] => {
    if (volume.call?.target === nodeId) return [[nodeId, publication]];
    const node = nodes.get(nodeId);
    const here = holding.flatMap(([id, user]) => (user.nodeId === nodeId && tasks.get(id)) || []);
    const isAbandoned = (!node || node.status.lost) && !here.some(isLive);
    const next = isAbandoned
      ? takeAway(volume, publication, node)
      : carryOn(volume, publication, node, here.length > 0);
    if (next === 'stuck') {
      waitsFor =
        `node ${node?.description.Hostname} is down and may still write to it, and plugin ${volume.driver} cannot ` +
        'detach it; bring the node back, or once it is surely off, remove it with `docker node rm`';
    }
    return next ? [[nodeId, next === 'stuck' ? publication : next]] : [];
  });

  const users = holding.filter(([, user]) => publications.some(([nodeId]) => nodeId === user.nodeId));
  return { ...volume, waitsFor, users: Object.fromEntries(users), publications: Object.fromEntries(publications) };
}

const detaching = (publication: Publication): Publication | undefined =>
  publication.attachedTo === undefined
    ? undefined
    : { ...publication, state: 'pending-controller-unpublish', setback: undefined, nodeError: undefined };

/** For a node that can be asked. */
function carryOn(
  volume: Volume,
  publication: Publication,
  node: Node | undefined,
  isUsed: boolean,
): Publication | undefined {
  switch (publication.state) {
    case 'pending-publish':
      if (!isUsed) return detaching(publication);
      if (!volume.attaches) return { ...publication, state: 'published' };
      return { ...publication, attachedTo: publication.attachedTo ?? pluginOn(node, volume.driver)?.NodeID };
    case 'published':
      return isUsed ? publication : { ...publication, state: 'pending-node-unpublish', nodeError: undefined };
    case 'pending-node-unpublish':
      return publication;
    case 'pending-controller-unpublish':
      return publication.attachedTo === undefined ? undefined : publication;
  }
}

/** For a node that cannot. Unless the plugin fences it off, only an operator can say that it no longer writes. */
function takeAway(volume: Volume, publication: Publication, node: Node | undefined): Publication | 'stuck' | undefined {
  if (publication.state === 'pending-controller-unpublish') return carryOn(volume, publication, node, false);
  if (publication.attachedTo !== undefined) return detaching(publication);
  const wasMounted = publication.state !== 'pending-publish';
  return node && wasMounted && excludesOthers(volume, publication) ? 'stuck' : undefined;
}

type DueStep = Step & { setback?: Setback };

function stepsOf(volume: Volume, isIdle: boolean): DueStep[] {
  // Even a volume that is being deleted is created first, if that is the only way to learn its ID.
  if (!volume.created) return [{ method: 'create', setback: volume.setback }];
  if (volume.deleting && isIdle) return [{ method: 'delete', setback: volume.setback }];
  const waiting = (state: Publication['state'], method: Step['method']): DueStep[] =>
    Object.entries(volume.publications)
      .filter(([, publication]) => publication.state === state && publication.attachedTo !== undefined)
      .map(([target, { setback }]) => ({ method, target, setback }));
  return [...waiting('pending-controller-unpublish', 'unpublish'), ...waiting('pending-publish', 'publish')];
}

function begin(view: VolumeView, { method, target, setback }: DueStep): VolumeDecision {
  const { volume, nodes, now } = view;
  const hosts = [...nodes.values()].flatMap((node) => {
    const plugin = pluginOn(node, volume.driver);
    return plugin ? [{ node, plugin }] : [];
  });
  // A plugin with a controller anywhere is not taken for one that has none just because that node is away.
  const hasController = volume.attaches || hosts.some(({ plugin }) => plugin.Controller || plugin.ControllerElsewhere);
  const able = hosts.filter(
    ({ node, plugin }) => node.status.state === 'ready' && !plugin.Error && (plugin.Controller || !hasController),
  );

  const topology = volume.created?.accessibleTopology ?? requisiteOf(volume);
  const merit = ({ node, plugin }: { node: Node; plugin: CsiInfo }): number =>
    (isWithin(plugin, topology) ? 4 : 0) + (node.id === setback?.nodeId ? 0 : 2) + (node.id === target ? 1 : 0);
  // With storage that is local to its node, another node would report a delete done and leave the data.
  const mustBeWithin =
    method === 'delete' && hosts.some(({ plugin }) => plugin.Controller && isWithin(plugin, topology));
  const [chosen] = able
    .filter(({ plugin }) => !mustBeWithin || isWithin(plugin, topology))
    .sort((a, b) => merit(b) - merit(a) || (a.node.id < b.node.id ? -1 : 1));
  if (!chosen) {
    const error = hosts.find(({ plugin }) => plugin.Error)?.plugin.Error;
    const half = hosts.some(({ plugin }) => plugin.ControllerElsewhere) ? 'the controller of ' : '';
    const waitsFor = `waiting for a live node that runs ${half}plugin ${volume.driver}${error ? ` (${error})` : ''}`;
    return { volume: { ...volume, waitsFor } };
  }

  const startBy = now + START_WITHIN_MS;
  const call = {
    id: view.newId(),
    nodeId: chosen.node.id,
    method,
    target,
    startBy,
    until: startBy + CSI_TIMEOUT_MS + SLACK_MS,
  };
  const attaches = method === 'create' ? chosen.plugin.Controller?.Attaches : volume.attaches;
  return { volume: { ...volume, attaches, call }, wakeAt: call.until };
}

export function requisiteOf(
  { spec }: Volume,
  list: 'Requisite' | 'Preferred' = 'Requisite',
): { Segments: Record<string, string> }[] {
  return (spec.AccessibilityRequirements?.[list] ?? []).map(({ Segments = {} }) => ({ Segments }));
}
