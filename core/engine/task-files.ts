import { posix } from 'node:path';
import type { ContainerSpec, FileTarget } from './container-spec.ts';

/** Secrets and configs differ only in their limits, their default folder and whether the API shows them. */
export const FILE_KINDS = ['secret', 'config'] as const;
export type FileKind = (typeof FILE_KINDS)[number];

/** The content must be smaller, in bytes. */
export const SIZE_LIMITS: Record<FileKind, number> = { secret: 500 * 1024, config: 1000 * 1024 };

/** For a target that gives no mode. */
export const DEFAULT_FILE_MODE = 0o444;

export interface FileReference {
  kind: FileKind;
  id: string;
  name: string;
  /** Absent for a config that is meant for the runtime, and is no file. */
  file: FileTarget | undefined;
}

export function fileReferences({ Secrets = [], Configs = [] }: ContainerSpec = {}): FileReference[] {
  return [
    ...Secrets.map(({ SecretID: id = '', SecretName: name = '', File = {} }): FileReference => {
      return { kind: 'secret', id, name, file: File };
    }),
    ...Configs.map(({ ConfigID: id = '', ConfigName: name = '', File, Runtime }): FileReference => {
      return { kind: 'config', id, name, file: File ?? (Runtime ? undefined : {}) };
    }),
  ];
}

/** Where the file appears in the container. */
export function targetPath(kind: FileKind, { Name = '' }: FileTarget): string {
  return posix.resolve(kind === 'secret' ? '/run/secrets' : '/', Name);
}
