import type { NodeRole } from '../../core/engine/node.ts';
import type { ClusterReply, SwarmReply } from '../../core/engine/replies.ts';
import { NANOS_PER_MS } from '../../core/engine/scalars.ts';
import { formatToken } from '../../core/protocol/credentials.ts';
import { randomId } from '../../core/util/ids.ts';
import { readStrictBody } from '../http/body.ts';
import { ApiError } from '../http/errors.ts';
import { checkVersion, flagOf } from '../http/query.ts';
import { commonRoute, type Route, route } from '../http/route.ts';
import { metaOf, NO_TLS_INFO } from '../http/views.ts';
import { retrying } from '../store/store.ts';
import { nextVersion } from '../store/versioned.ts';
import type { ClusterContext } from './context.ts';
import type { Cluster } from './records.ts';
import { SwarmSpec, withSpec } from './swarm-spec.ts';

/** Where nodes send an unencrypted overlay's traffic. */
const DATA_PATH_PORT = 4789;
const NO_RAFT = {
  SnapshotInterval: 0,
  KeepOldSnapshots: 0,
  LogEntriesForSlowFollowers: 0,
  ElectionTick: 0,
  HeartbeatTick: 0,
};

export function clusterView(cluster: Cluster, { addressPool }: ClusterContext['settings']): ClusterReply {
  return {
    ...metaOf(cluster),
    Spec: {
      Name: 'default',
      Labels: cluster.labels,
      Orchestration: { TaskHistoryRetentionLimit: cluster.taskHistory },
      Dispatcher: { HeartbeatPeriod: cluster.heartbeatMs * NANOS_PER_MS },
      Raft: { ...NO_RAFT, ...cluster.raft },
      CAConfig: { NodeCertExpiry: 0 },
      TaskDefaults: { LogDriver: cluster.logDriver },
      EncryptionConfig: { AutoLockManagers: false },
    },
    TLSInfo: NO_TLS_INFO,
    RootRotationInProgress: false,
    DefaultAddrPool: addressPool.ranges,
    SubnetSize: addressPool.subnetSize,
    DataPathPort: DATA_PATH_PORT,
  };
}

export function swarmRoutes(context: ClusterContext): Route[] {
  const { cluster, keys, store, clock, random, settings } = context;

  return [
    commonRoute('GET', '/swarm', 'cluster.read', async (c) => {
      const { value } = await cluster.read();
      const token = async (role: NodeRole): Promise<string> =>
        c.var.may('join-token.read')
          ? formatToken({ kind: 'join', pin: settings.pin, secret: await keys.joinSecret(value, role) })
          : '';
      return c.json({
        ...clusterView(value, settings),
        JoinTokens: { Worker: await token('worker'), Manager: await token('manager') },
      } satisfies SwarmReply);
    }),
    // As in a Swarm with no autolock, there is no key to show or to rotate.
    route('GET', '/swarm/unlockkey', 'cluster.read', (c) => c.json({ UnlockKey: '' })),
    route('POST', '/swarm/update', 'cluster.update', async (c) => {
      const spec = await readStrictBody(c.req, SwarmSpec);
      const nonce = (flag: string, current: string): string => (flagOf(c.req, flag) ? randomId(random) : current);

      const updated = await retrying(context, async () => {
        const stored = await cluster.read();
        checkVersion(c.req, 'swarm', stored.value);
        const { worker, manager } = stored.value.joinNonces;
        const joinNonces = {
          worker: nonce('rotateWorkerToken', worker),
          manager: nonce('rotateManagerToken', manager),
        };
        const next = nextVersion({ ...withSpec(stored.value, spec), joinNonces }, clock.now());
        return store.write((commit) => commit.update(stored, next));
      });
      cluster.remember(updated.value);
      return c.body(null, 200);
    }),
    route('POST', '/swarm/:command{init|join|leave|unlock}', 'cluster.update', () => {
      throw new ApiError(
        503,
        'this is a Starling cluster, which always exists; `starling join-command` adds a node, and `docker node rm` removes one',
      );
    }),
  ];
}
