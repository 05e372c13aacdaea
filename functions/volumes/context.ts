import type { FindUsers } from '../store/in-use.ts';
import type { TasksContext } from '../tasks/context.ts';
import type { Volume } from './records.ts';

export interface VolumesContext extends TasksContext {
  usersOfVolume: FindUsers<Volume>[];
}
