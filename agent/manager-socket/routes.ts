import { compareVersions } from '../../core/util/version.ts';

export type Destination =
  | 'engine'
  | 'cluster'
  | 'cluster-stream'
  | 'ping'
  | 'version'
  | 'info'
  | 'events'
  | 'network-list'
  | 'network-create'
  | 'network-prune'
  | 'network'
  | 'volume-list'
  | 'volume-create'
  | 'volume';

/** Matched against "METHOD /path", without the version. The first match wins. */
const ROUTES: [RegExp, Destination][] = [
  [/^(GET|HEAD) \/_ping$/, 'ping'],
  [/^GET \/version$/, 'version'],
  [/^GET \/info$/, 'info'],
  [/^GET \/events$/, 'events'],
  [/^GET \/networks\/?$/, 'network-list'],
  [/^POST \/networks\/create$/, 'network-create'],
  [/^POST \/networks\/prune$/, 'network-prune'],
  [/^(GET|DELETE) \/networks\/[^/]+$/, 'network'],
  [/^GET \/volumes$/, 'volume-list'],
  [/^POST \/volumes\/create$/, 'volume-create'],
  [/^(GET|DELETE) \/volumes\/[^/]+$/, 'volume'],
  [/^PUT \/volumes\/[^/]+$/, 'cluster'],
  // Never cached: logs may not end, and an image's digest depends on the caller's registry login.
  [/^GET \/((services|tasks|nodes)\/[^/]+\/logs$|distribution\/)/, 'cluster-stream'],
  [/^(GET|POST|DELETE) \/(services|tasks|nodes|swarm|secrets|configs)(\/|$)/, 'cluster'],
];

/** An older client would take a cluster volume for the engine's, and might remove it as unused. */
const CLUSTER_VOLUMES_API = '1.42';

/** A step up, however it is spelled or escaped. It could lead to the agents' routes, where the node's secret works. */
const DOT_SEGMENT = /(\/|\\|%(25)*(2f|5c))(\.|%(25)*2e){2}(\/|\\|#|%(25)*(2f|5c)|$)/i;

/** Who answers a request on the manager's socket. */
export function destinationOf(method: string, target: string): Destination {
  const [path = ''] = target.split('?');
  if (DOT_SEGMENT.test(path)) return 'engine';
  const [prefix = '', version = CLUSTER_VOLUMES_API] = /^\/v(\d+\.\d+)(?=\/)/.exec(path) ?? [];
  const resource = path.slice(prefix.length);
  if (resource.startsWith('/volumes') && compareVersions(version, CLUSTER_VOLUMES_API) < 0) return 'engine';
  const line = `${method} ${resource}`;
  return ROUTES.find(([pattern]) => pattern.test(line))?.[1] ?? 'engine';
}
