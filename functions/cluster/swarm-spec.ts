import { z } from 'zod';
import {
  count,
  Driver,
  flag,
  integer,
  nanoseconds,
  struct,
  text,
  textMap,
  toMilliseconds,
} from '../../core/engine/scalars.ts';
import { isZero } from '../http/body.ts';
import { invalid } from '../http/errors.ts';
import { checkLabels } from '../http/labels.ts';
import type { Cluster } from './records.ts';

export const SwarmSpec = struct({
  Name: text,
  Labels: textMap,
  Orchestration: struct({ TaskHistoryRetentionLimit: integer }),
  Dispatcher: struct({ HeartbeatPeriod: nanoseconds }),
  TaskDefaults: struct({ LogDriver: Driver }),
  Raft: struct({
    SnapshotInterval: count,
    KeepOldSnapshots: count,
    LogEntriesForSlowFollowers: count,
    ElectionTick: count,
    HeartbeatTick: count,
  }),
  CAConfig: struct({
    NodeCertExpiry: nanoseconds,
    ExternalCAs: z.array(z.unknown()),
    SigningCACert: text,
    SigningCAKey: text,
    ForceRotate: count,
  }),
  EncryptionConfig: struct({ AutoLockManagers: flag }),
});
type SwarmSpec = z.infer<typeof SwarmSpec>;

const SHORTEST_HEARTBEAT_MS = 500;
const LONGEST_HEARTBEAT_MS = 60 * 60_000;
/** It is copied into every revision that uses it. */
const MAX_LOG_DRIVER_BYTES = 4 * 1024;
/** Docker's Python library sends these 90 days with every update, unasked. */
const SWARM_CERT_EXPIRY_NANOS = 90 * 24 * 3600e9;

/** A section that is left out stays as it is. */
export function withSpec(cluster: Cluster, spec: SwarmSpec): Cluster {
  if (spec.Name && spec.Name !== 'default') throw invalid('modification of cluster name is not allowed');
  refuseFalseSecurity(spec);
  checkLabels(spec.Labels);
  const period = spec.Dispatcher?.HeartbeatPeriod;
  const heartbeatMs = period ? toMilliseconds(period) : cluster.heartbeatMs;
  if (heartbeatMs < SHORTEST_HEARTBEAT_MS || heartbeatMs > LONGEST_HEARTBEAT_MS) {
    throw invalid('the heartbeat period must be between 500ms and 1h');
  }
  const logDriver = spec.TaskDefaults ? spec.TaskDefaults.LogDriver : cluster.logDriver;
  if (Buffer.byteLength(JSON.stringify(logDriver ?? {})) > MAX_LOG_DRIVER_BYTES) {
    throw invalid(`the default log driver and its options may take up ${MAX_LOG_DRIVER_BYTES} bytes`);
  }
  const raft = spec.Raft ?? cluster.raft;
  return {
    ...cluster,
    labels: spec.Labels ?? cluster.labels,
    heartbeatMs,
    taskHistory: spec.Orchestration?.TaskHistoryRetentionLimit ?? cluster.taskHistory,
    logDriver: isZero(logDriver) ? undefined : logDriver,
    raft: isZero(raft) ? undefined : raft,
  };
}

/** An operator who set one of these would count on a protection that is not there. */
function refuseFalseSecurity({ EncryptionConfig, CAConfig: { NodeCertExpiry, ...authority } = {} }: SwarmSpec): void {
  if (EncryptionConfig?.AutoLockManagers) {
    throw invalid('Starling has no managers to lock; leave EncryptionConfig.AutoLockManagers off');
  }
  if (!isZero(authority) || (NodeCertExpiry && NodeCertExpiry !== SWARM_CERT_EXPIRY_NANOS)) {
    throw invalid(
      "Starling's nodes have no certificates to sign, rotate or expire, so leave CAConfig out; `docker node rm` revokes a node",
    );
  }
}

/** The reply to an update has no room for these, so `docker info` shows them. */
export function warningsOf({ raft }: Cluster): string[] {
  return raft ? ["WARNING: the swarm's Raft settings have no effect, as Starling has no Raft log"] : [];
}
