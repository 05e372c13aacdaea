import type { FileKind } from '../../core/engine/task-files.ts';
import { STACK_LABEL } from '../../core/protocol/stacks.ts';
import type { AddressPool } from '../cluster/context.ts';
import type { ShownNetwork } from '../networks/find.ts';
import type { Network } from '../networks/records.ts';
import type { Host } from '../scheduler/demand.ts';
import type { StoredFile } from '../secrets/records.ts';
import type { Service } from '../services/records.ts';
import type { Volume } from '../volumes/records.ts';
import type { Findings } from './findings.ts';

/** As much of the cluster as a plan depends on. */
export interface Present {
  services: Service[];
  /** The IDs of the stack's jobs whose last run failed. */
  failedJobs: ReadonlySet<string>;
  /** How many slots each of the stack's paused updates has yet to replace, by the service's ID. */
  outdated: ReadonlyMap<string, number>;
  /** The removed ones too, which keep their subnets for a while. */
  networks: Network[];
  predefinedNetworks: ShownNetwork[];
  addressPool: AddressPool;
  volumes: Volume[];
  files: Record<FileKind, StoredFile[]>;
  /** The SHA-256 of each value that is to be compared, by its ID. */
  hashes: ReadonlyMap<string, string>;
  hosts: Host[];
}

/** What each part of a plan is made from, and where it notes faults. */
export interface Planning {
  stack: string;
  present: Present;
  findings: Findings;
}

type Labels = Record<string, string> | undefined;

/** Stands for the ID of what the deploy has yet to create. */
export const NEW_ID = '(new)';

/** Names are the same in any letter case. */
export const sameName = (a = '', b = ''): boolean => a.toLowerCase() === b.toLowerCase();

export const named = <T extends { name: string }>(all: T[], name: string | undefined): T | undefined =>
  all.find((each) => sameName(each.name, name));

export const isOfStack = (stack: string, labels: Labels): boolean => labels?.[STACK_LABEL] === stack;

/** Whether what has the name is the stack's own. If not, the deploy is refused. */
export function checkOwner({ stack, findings }: Planning, subject: string, labels: Labels, fix: string): boolean {
  if (isOfStack(stack, labels)) return true;
  const owner = labels?.[STACK_LABEL];
  const whose = owner ? `belongs to the stack ${owner}` : 'belongs to no stack';
  findings.refuse(subject, `it exists already, and ${findings.isDiscreet ? "is not this stack's" : whose}; ${fix}`);
  return false;
}

export const USE_OR_RENAME = 'declare it `external: true` to use it as it is, or give yours another name';
