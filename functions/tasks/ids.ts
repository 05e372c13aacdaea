import { type Random, randomId } from '../../core/util/ids.ts';
import type { Slot } from './records.ts';

const HANDLE_LENGTH = 8;

/** The start of a service's ID. It is the service's key, and so unique, and short enough to fit in a task's ID. */
export function handleOf(serviceId: string): string {
  return serviceId.slice(0, HANDLE_LENGTH);
}

export interface GroupKey {
  handle: string;
  group: number;
}

const GROUP_DIGITS = 3;
export const groupDigits = (group: number): string => group.toString(36).padStart(GROUP_DIGITS, '0');

/** Random characters come first, so that the short IDs in `docker service ps` differ. */
const TASK_ID_LEAD = 9;

export function newTaskId({ handle, group }: GroupKey, random: Random): string {
  return randomId(random, TASK_ID_LEAD) + handle + groupDigits(group) + randomId(random, 5);
}

/** As much of the service's handle as a task's ID, or a prefix of one, gives away. */
export function handleInTaskId(id: string): string {
  return id.slice(TASK_ID_LEAD, TASK_ID_LEAD + HANDLE_LENGTH);
}

export function groupOfTask(id: string): GroupKey {
  const at = TASK_ID_LEAD + HANDLE_LENGTH;
  return { handle: handleInTaskId(id), group: Number.parseInt(id.slice(at, at + GROUP_DIGITS), 36) };
}

/** As many as one commit can create and place, each on a node of its own. */
export const SLOTS_PER_GROUP = 25;

export function groupOfSlot(slot: Slot): number {
  return typeof slot === 'number' ? Math.floor(slot / SLOTS_PER_GROUP) : Number.parseInt(slot.charAt(0), 36);
}
