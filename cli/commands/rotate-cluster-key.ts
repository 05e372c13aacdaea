import { Command } from 'commander';
import { CLUSTER_KEY_API, Rotation, RotationStep } from '../../core/protocol/cluster-key.ts';
import { systemClock as clock } from '../../core/util/clock.ts';
import { secureRandom as random } from '../../core/util/ids.ts';
import { withRetries } from '../backup/transfer.ts';
import { call } from '../client/cluster.ts';
import { clusterOf, withClusterOptions } from '../options/options.ts';
import { printable } from '../terminal/printable.ts';

export function rotateClusterKeyCommand(): Command {
  return withClusterOptions(new Command('rotate-cluster-key'))
    .description('encrypt everything again under a new cluster key, or finish doing so; the cluster keeps running')
    .action(async (_flags: object, command: Command) => {
      const cluster = await clusterOf(command);
      const post = withRetries(
        (path, body, reply) => call(cluster, { method: 'POST', path: CLUSTER_KEY_API + path, body }, reply),
        { clock, random },
        (error) => console.error(`Trying again: ${printable(error.message)}`),
      );
      const rotation = await post('/rotate', {}, Rotation);
      console.log(`Changing to cluster key ${rotation.generation}. If this is interrupted, run it again.`);
      for (let isDone = false; !isDone; ) ({ isDone } = await post('/continue', rotation, RotationStep));
      console.log(`Everything is under cluster key ${rotation.generation}. The old key opens nothing in the tables.`);
    });
}
