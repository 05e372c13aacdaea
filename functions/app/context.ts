import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import type { AccessContext } from '../access/context.ts';
import { addFirstAdmin } from '../access/records.ts';
import { type AuditContext, type AuditSettings, Trail } from '../audit/trail.ts';
import type { BackupContext } from '../backup/context.ts';
import { ClusterKeys } from '../cluster/cluster-keys.ts';
import { ClusterRecord } from '../cluster/cluster-record.ts';
import type { AddressPool } from '../cluster/context.ts';
import type { Keyring } from '../cluster/keyring.ts';
import type { Assets } from '../dashboard/assets.ts';
import type { DashboardSettings } from '../dashboard/session-routes.ts';
import type { KeysContext } from '../keys/context.ts';
import { MemberCache } from '../networks/members.ts';
import { Fleet } from '../nodes/fleet.ts';
import { MAX_NODES } from '../nodes/node-changes.ts';
import { Skipping } from '../nodes/skipping.ts';
import type { OutboundSettings } from '../outbound/context.ts';
import type { Dialler } from '../outbound/dialler.ts';
import { relayedTunnels } from '../requests/tunnels/relayed-tunnels.ts';
import type { Tunnels, TunnelsContext } from '../requests/tunnels/tunnels.ts';
import type { Context, Settings } from '../runtime/context.ts';
import { WritePause } from '../runtime/pause.ts';
import { Rankings } from '../scheduler/ranking.ts';
import type { SecretsContext } from '../secrets/context.ts';
import type { ServicesContext } from '../services/context.ts';
import { serviceStamps } from '../services/orchestrator/resync.ts';
import { servicesOnVolume, servicesWithFile } from '../services/references.ts';
import { escorted } from '../store/escort.ts';
import { Store } from '../store/store.ts';
import type { Table } from '../store/table.ts';
import { Revisions } from '../tasks/revisions.ts';
import type { VolumesContext } from '../volumes/context.ts';
import { volumesWithSecret } from '../volumes/reads.ts';

const REPORTS_AT_ONCE = 8;

export interface AppSettings extends Settings, AuditSettings, OutboundSettings, DashboardSettings {
  addressPool: AddressPool;
  /** These two apply when the cluster is founded. */
  heartbeatMs: number;
  firstAdminSecret?: string;
}

/** What a backend supplies. */
export interface Ports extends Pick<Context, 'queues' | 'clock' | 'random' | 'log' | 'concurrencyQuota'> {
  state: Table;
  auxiliary: Table;
  keyring: Keyring;
  dialler: Dialler;
  settings: AppSettings;
  /** Without one, frames are relayed through the auxiliary table. */
  tunnels?: Tunnels;
  assets?: Assets;
}

export interface AppContext
  extends AccessContext,
    ServicesContext,
    AuditContext,
    SecretsContext,
    VolumesContext,
    BackupContext,
    TunnelsContext,
    KeysContext {
  settings: AppSettings;
  keys: ClusterKeys;
  assets?: Assets;
}

export async function createContext({ state, ...ports }: Ports): Promise<AppContext> {
  const { clock, random, settings } = ports;
  const auxiliary = new Store(ports.auxiliary, random);
  const pause = new WritePause(auxiliary, clock);
  const store = new Store(escorted(pause.guard(state)), random);
  const cluster = await ClusterRecord.open({ store, clock, random }, settings.heartbeatMs, (commit) => {
    if (settings.firstAdminSecret !== undefined) addFirstAdmin(commit, settings.firstAdminSecret, clock.now());
  });
  const fleet = new Fleet(store, auxiliary, clock, random);
  return {
    ...ports,
    store,
    auxiliary,
    pause,
    unpausedState: state,
    trail: new Trail(ports, state, settings),
    auxiliaryTable: ports.auxiliary,
    cluster,
    keys: new ClusterKeys(ports.keyring, cluster, random),
    fleet,
    rankings: new Rankings(fleet),
    sightings: new LRUCache({ max: MAX_NODES }),
    skipping: new Skipping(auxiliary, clock),
    usesNoted: new Map(),
    revisions: new Revisions(store),
    members: new MemberCache(store),
    serviceStamps,
    usersOfFile: [servicesWithFile, volumesWithSecret],
    usersOfVolume: [servicesOnVolume],
    rosterTurn: pLimit(1),
    reportTurn: pLimit(REPORTS_AT_ONCE),
    tunnels: ports.tunnels ?? relayedTunnels,
    nudges: new Map(),
  };
}
