import type { FileKind } from '../../core/engine/task-files.ts';
import type { Scope } from '../http/action.ts';
import type { Service } from '../services/records.ts';

/** An object that a spec can name. */
export interface Held {
  id: string;
  name: string;
  stack: string | undefined;
}

/** A token's scope, and who owns what in the cluster. */
export interface Holdings extends Record<FileKind, Held[]> {
  scope: Scope;
  /** The stacks outside the scope that own something, or that a token is for. */
  rivals: string[];
  network: Held[];
  volume: (Held & { group?: string | undefined })[];
  services: Pick<Service, 'spec' | 'previous'>[];
}

export const isOwn = ({ scope }: Holdings, stack: string | undefined): boolean =>
  stack !== undefined && scope.stacks.includes(stack);

export const heldAs = <T extends Held>(all: T[], name = ''): T | undefined =>
  all.find((each) => each.name.toLowerCase() === name.toLowerCase());

/** As the API looks things up: by ID, then by name, then by the start of one ID. */
export function lookUp(all: Held[], reference = ''): Held | undefined {
  const begun = all.filter(({ id }) => id.startsWith(reference));
  return begun.find(({ id }) => id === reference) ?? heldAs(all, reference) ?? (begun[1] ? undefined : begun[0]);
}
