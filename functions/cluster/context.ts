import type { Context, Settings } from '../runtime/context.ts';
import type { ClusterKeys } from './cluster-keys.ts';
import type { ClusterRecord } from './cluster-record.ts';
export interface ClusterContext extends Context {
  settings: Settings & { addressPool: AddressPool };
  cluster: ClusterRecord;
  keys: ClusterKeys;
}

/** Where the subnets of networks that name none are drawn from. */
export interface AddressPool {
  ranges: string[];
  /** The prefix length of each subnet. */
  subnetSize: number;
}
