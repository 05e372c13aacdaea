import type * as Api from '../../../core/engine/replies.ts';
import type { DrainStatus, RebalanceStatus } from '../../../core/protocol/moves.ts';

type Listed = {
  services: Api.ServiceReply;
  tasks: Api.TaskReply;
  nodes: Api.NodeReply;
  networks: Api.NetworkReply;
  secrets: Api.SecretReply;
  configs: Api.SecretReply;
};

type Replies = { [Kind in keyof Listed as `GET /${Kind}`]: Listed[Kind][] } & {
  [Kind in keyof Listed as `GET /${Kind}/${string}`]: Listed[Kind];
} & {
  'GET /info': Api.InfoReply;
  'GET /version': Api.VersionReply;
  'GET /swarm': Api.SwarmReply;
  'GET /volumes': Api.VolumeList;
  'GET /starling/tokens': Api.TokenReply[];
  'POST /services/create': Api.ServiceCreated;
  'POST /networks/create': Api.NetworkCreated;
  'POST /volumes/create': Api.VolumeReply;
  'POST /secrets/create': { ID: string };
  'POST /configs/create': { ID: string };
  'POST /starling/tokens': Api.TokenCreated;
  'GET /starling/rebalance': RebalanceStatus;
  'POST /starling/rebalance': RebalanceStatus;
  [route: `${'GET' | 'POST'} /starling/nodes/${string}/drain`]: DrainStatus;
  [route: `GET /volumes/${string}`]: Api.VolumeReply;
  [route: `GET /distribution/${string}`]: Api.DistributionReply;
  [route: `POST /services/${string}/update`]: Api.ServiceUpdated;
};

/** The body that answers a call such as `GET /services?status=true`. */
export type ReplyOf<Call extends string> = Call extends `${infer Route}?${string}`
  ? ReplyOf<Route>
  : Call extends keyof Replies
    ? Replies[Call]
    : unknown;
