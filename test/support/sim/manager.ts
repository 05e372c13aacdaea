import { Readable } from 'node:stream';
import { onTestFinished } from 'vitest';
import { ClusterApi, type ClusterLink } from '../../../agent/manager-socket/cluster-api.ts';
import { EventFeed } from '../../../agent/manager-socket/event-feed.ts';
import type { SimCluster } from './cluster.ts';
import type { SimNode } from './node.ts';

/** The cluster's side of a manager's socket, and the paths that it has called. */
export function managerOf(cluster: SimCluster, node: SimNode, skewMs = 0) {
  const paths: string[] = [];
  const link: ClusterLink = {
    secret: async () => node.secret,
    async open(path, { method, headers, body: sent }) {
      paths.push(path);
      const reply = await cluster.fetch(path, { method, headers, body: sent });
      const body = Readable.from([Buffer.from(await reply.arrayBuffer())]);
      return Object.assign(body, { statusCode: reply.status, headers: Object.fromEntries(reply.headers) });
    },
  };
  const ending = new AbortController();
  onTestFinished(() => ending.abort());
  const clock = { now: () => cluster.clock.now() + skewMs, after: cluster.clock.after.bind(cluster.clock) };
  const scope = { clock, random: cluster.random, log: cluster.log, signal: ending.signal };
  const api = new ClusterApi(scope, link);
  return { scope, link, api, feed: new EventFeed(scope, api), paths };
}
