import type { AssignedVolume } from '../../core/protocol/volumes.ts';
import { sameJson } from '../../core/util/collections.ts';
import { volumeKey } from '../nodes/claims.ts';
import { reopened } from '../nodes/ledger.ts';
import { type Ledger, ledgerKey } from '../nodes/records.ts';
import { type Commit, Conflict, type Store, type Stored, values } from '../store/store.ts';
import type { TasksContext } from '../tasks/context.ts';
import { capabilityOf } from './access.ts';
import { type Publication, type Volume, type VolumeAssignment, volumeAssignments } from './records.ts';
import { secretValues } from './secrets.ts';

// A node's volumes are part of its assignments: its ledger lists them, and a change to them is a new version.

const stampOf = ({ publication, desired, revoked }: VolumeAssignment): string =>
  `${publication} ${desired}${revoked ? ' revoked' : ''}`;

const isOnNode = (publication: Publication | undefined): boolean =>
  publication?.state === 'published' || publication?.state === 'pending-node-unpublish';

/** What to tell a node whose publication has changed, if anything. It is forgotten only once the node has let go. */
export function newsFor(nodeId: string, before: Volume, after: Volume | undefined): VolumeAssignment | undefined {
  const was = before.publications[nodeId];
  const is = after?.publications[nodeId];
  if (was?.state === is?.state) return undefined;
  if (is && isOnNode(is)) return assignmentOf(before, is, is.state === 'published' ? 'published' : 'unpublished');
  // A volume that was removed by force is left to its containers until they stop.
  return was && isOnNode(was) ? { ...assignmentOf(before, was, 'unpublished'), revoked: after && true } : undefined;
}

function assignmentOf(volume: Volume, publication: Publication, desired: AssignedVolume['desired']): VolumeAssignment {
  return {
    id: volume.id,
    publication: publication.id,
    desired,
    driver: volume.driver,
    volumeId: volume.created?.volumeId ?? '',
    capability: capabilityOf(volume),
    readOnly: publication.readOnly,
    volumeContext: volume.created?.volumeContext ?? {},
    publishContext: publication.publishContext ?? {},
    secrets: desired === 'published' ? (volume.spec.Secrets ?? []) : [],
  };
}

/** Adds two writes to the commit, unless the node has been removed. */
export async function tellNode(
  store: Store,
  commit: Commit,
  nodeId: string,
  assignment: VolumeAssignment,
): Promise<void> {
  const ledger = await store.get(ledgerKey(nodeId));
  if (!ledger) return;
  commit.update(ledger, restamped(ledger.value, assignment, stampOf(assignment)));
  commit.overwrite(volumeAssignments(nodeId).at(assignment.id), assignment);
}

/** The commit fails if the node has been told anything newer about the volume. */
export async function forgetAssignment(
  store: Store,
  commit: Commit,
  nodeId: string,
  assigned: Stored<VolumeAssignment>,
): Promise<void> {
  const ledger = await store.get(ledgerKey(nodeId));
  if (!ledger) return;
  commit.update(ledger, restamped(ledger.value, assigned.value, undefined));
  commit.delete(assigned);
}

function restamped(before: Ledger, { driver, id }: VolumeAssignment, stamp: string | undefined): Ledger {
  const ledger = reopened(before);
  const key = volumeKey(driver, id);
  const { [key]: _, ...others } = ledger.volumes ?? {};
  const volumes = stamp === undefined ? others : { ...others, [key]: stamp };
  return {
    ...ledger,
    volumes: Object.keys(volumes).length > 0 ? volumes : undefined,
    assignments: { ...ledger.assignments, version: ledger.assignments.version + 1 },
  };
}

/** The volumes that go with this version of the ledger, with their secrets' values. */
export async function assignedVolumes(context: TasksContext, ledger: Ledger): Promise<AssignedVolume[] | undefined> {
  if (!ledger.volumes) return undefined;
  const assigned = values(await context.store.list(volumeAssignments(ledger.nodeId)));
  const stamps = Object.fromEntries(assigned.map((each) => [volumeKey(each.driver, each.id), stampOf(each)]));
  if (!sameJson(stamps, ledger.volumes)) throw new Conflict();
  return Promise.all(assigned.map(async (each) => ({ ...each, secrets: await secretValues(context, each.secrets) })));
}
