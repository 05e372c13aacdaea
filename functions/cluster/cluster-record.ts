import { type Clock, sleep } from '../../core/util/clock.ts';
import { type Random, randomId } from '../../core/util/ids.ts';
import type { Context } from '../runtime/context.ts';
import { type Commit, retrying, type Store, type Stored } from '../store/store.ts';
import { firstVersion } from '../store/versioned.ts';
import { type Cluster, clusterKey, FIRST_FORMAT, FORMAT_VERSION } from './records.ts';

const DEFAULT_TASK_HISTORY = 5;
const MAX_AGE_MS = 5000;

/** The cluster's one record of its own, which every heartbeat needs and which hardly ever changes. */
export class ClusterRecord {
  private constructor(
    private readonly store: Store,
    private readonly clock: Clock,
    private last: { cluster: Cluster; readAt: number },
    private lastKeys: Pick<Cluster, 'keys'> & { askedAt: number },
  ) {}

  /** Founds the cluster if the table is empty, together with whatever `furnish` adds to that commit. */
  static async open(
    { store, clock, random }: Pick<Context, 'store' | 'clock' | 'random'>,
    heartbeatMs: number,
    furnish: (commit: Commit) => void,
  ): Promise<ClusterRecord> {
    const found = (commit: Commit): Stored<Cluster> => {
      furnish(commit);
      return commit.create(clusterKey, newCluster(heartbeatMs, clock.now(), random));
    };
    const askedAt = clock.now();
    const { value: cluster } = await retrying(
      { clock, random },
      async () => (await store.get(clusterKey)) ?? store.write(found),
    );
    if (cluster.format > FORMAT_VERSION) {
      throw new Error(
        `this cluster's data has format ${cluster.format}, and this version of Starling reads up to format ` +
          `${FORMAT_VERSION}. Run the newer version that wrote it.`,
      );
    }
    return new ClusterRecord(store, clock, { cluster, readAt: clock.now() }, { keys: cluster.keys, askedAt });
  }

  async read(): Promise<Stored<Cluster>> {
    const askedAt = this.clock.now();
    const stored = await this.store.get(clusterKey);
    if (!stored) throw new Error("the cluster's record has gone from the table; restore the table from a backup");
    this.remember(stored.value);
    if (askedAt >= this.lastKeys.askedAt) this.lastKeys = { keys: stored.value.keys, askedAt };
    return stored;
  }

  /** At most a few seconds old. */
  async recent(): Promise<Cluster> {
    if (this.clock.now() - this.last.readAt > MAX_AGE_MS) await this.read();
    return this.last.cluster;
  }

  /** A rotation relies on this age, so it counts from when the read began, however slow the reply. */
  async recentKeys(): Promise<Pick<Cluster, 'keys'>> {
    const ageMs = this.clock.now() - this.lastKeys.askedAt;
    return ageMs < 0 || ageMs > MAX_AGE_MS ? (await this.read()).value : this.lastKeys;
  }

  /** Waits until no process's `recentKeys` can be from before now. */
  untilAllKnow(): Promise<void> {
    return sleep(this.clock, MAX_AGE_MS + 500);
  }

  remember(cluster: Cluster): void {
    if (cluster.version >= this.last.cluster.version) this.last = { cluster, readAt: this.clock.now() };
  }
}

function newCluster(heartbeatMs: number, now: number, random: Random): Cluster {
  return {
    ...firstVersion(randomId(random), now),
    format: FIRST_FORMAT,
    epoch: 1,
    labels: {},
    heartbeatMs,
    taskHistory: DEFAULT_TASK_HISTORY,
    joinNonces: { worker: randomId(random), manager: randomId(random) },
    indexesStacks: true,
  };
}
