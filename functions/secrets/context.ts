import type { FileKind } from '../../core/engine/task-files.ts';
import type { Context } from '../runtime/context.ts';
import type { FindUsers } from '../store/in-use.ts';
import type { StoredFile } from './records.ts';

export interface SecretsContext extends Context {
  usersOfFile: FindUsers<StoredFile & { kind: FileKind }>[];
}
