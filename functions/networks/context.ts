import type { Sweep } from '../runtime/controller.ts';
import type { TasksContext } from '../tasks/context.ts';
import type { MemberCache } from './members.ts';
export interface NetworksContext extends TasksContext {
  members: MemberCache;
  /** By network ID, a value that changes whenever a service on it, or one of its groups, is written. */
  serviceStamps(sweep: Sweep): Promise<Map<string, string>>;
}
