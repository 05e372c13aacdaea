import { formatToken } from '../../core/protocol/credentials.ts';
import { ID_LENGTH } from '../../core/util/ids.ts';
import { createAlarms } from './alarms.ts';
import { createFunctionUrl } from './function-url.ts';
import { createFunctions } from './functions.ts';
import { createWorkQueues, defineNodeQueues } from './queues.ts';
import { createTables } from './tables.ts';

/** Gives what `sst deploy` prints. */
export function deployCluster(): Record<string, $util.Input<string>> {
  const nodeQueues = defineNodeQueues();
  const queues = createWorkQueues();
  // Both are drawn at the first deployment and then kept in SST's state, which is encrypted.
  const clusterKey = new random.RandomBytes('ClusterKey', { length: 32 }).base64;
  const firstAdminSecret = new random.RandomPassword('FirstAdminSecret', {
    length: ID_LENGTH,
    upper: false,
    special: false,
  }).result;
  const functions = createFunctions({ tables: createTables(), queues, nodeQueues, clusterKey, firstAdminSecret });

  const server = createFunctionUrl('ApiHandler', functions.Api).apply((url) => new URL(url).origin);
  const token = firstAdminSecret.apply((secret) => formatToken({ kind: 'operator', pin: undefined, secret }));
  return {
    server,
    alarmTopic: createAlarms(functions, queues).arn,
    nodeQueuePrefix: nodeQueues.prefix,
    // One line to paste. Without the variables, later commands would look for a server on this machine.
    next: $interpolate`export STARLING_SERVER=${server} STARLING_TOKEN=${token} && eval "$(npx starling env)" && npx starling join-command`,
  };
}
