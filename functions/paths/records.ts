import type { CheckedPair, NetworkCheck } from '../../core/protocol/network-check.ts';
import { partition } from '../store/partition.ts';

// Both are in the auxiliary table, by network ID, and expire.

export const KEPT_MS = 24 * 3600_000;

export interface BrokenPath extends NonNullable<CheckedPair['Fault']> {
  nodeIds: [string, string];
}

/** The faults that the last check found between nodes whose tasks need each other. With none, there is no record. */
export interface BrokenPaths {
  networkId: string;
  checkedAt: number;
  paths: BrokenPath[];
}

export const lastChecks = partition<NetworkCheck>('network-checks');
/** Apart from the checks, so that a diagnosis reads nothing of a network that works. */
export const brokenPaths = partition<BrokenPaths>('broken-paths');
