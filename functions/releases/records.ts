import type { FileKind } from '../../core/engine/task-files.ts';
import type { Outcome } from '../../core/protocol/releases.ts';
import { digest } from '../../core/util/ids.ts';
import { type Partition, partition, partitions } from '../store/partition.ts';
import type { Ref } from '../store/store.ts';

export interface StackLock {
  /** Made up by the client, so that it can repeat a call. */
  id: string;
  token: string;
  since: number;
  /** Another deploy may take the lock after this. Until one does, a late holder can carry on. */
  until: number;
  release?: number;
}

/** The guard of every write to a stack's history and to the versions of its files. */
export interface StackRecord {
  name: string;
  /** 0 before the first. */
  lastRelease: number;
  lock?: StackLock;
}

export interface ReleasedFile {
  kind: FileKind;
  name: string;
  /** Absent until the version exists. */
  id?: string;
  /** Nothing had the name when the release began. */
  isNew?: true;
}

export interface StoredRelease {
  number: number;
  createdAt: number;
  token: string;
  outcome: Outcome;
  message?: string;
  rollbackTo?: number;
  images: Record<string, string>;
  files: ReleasedFile[];
  /** The ID of the value that holds its stack and its steps. */
  contents: string;
}

/** Keyed by name. */
export const stacks = partition<StackRecord>('stacks');
export const releases = partitions<StoredRelease>('releases');
export const releasesOf = (stack: string): Partition<StoredRelease> => releases(digest(stack));
export const releaseKey = (stack: string, number: number): Ref<StoredRelease> =>
  releasesOf(stack).at(`${number}`.padStart(10, '0'));
