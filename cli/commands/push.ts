import { Command } from 'commander';
import pLimit from 'p-limit';
import { z } from 'zod';
import { pushedName } from '../../core/protocol/tunnel/push.ts';
import { messageOf } from '../../core/util/log.ts';
import { call } from '../client/cluster.ts';
import { clusterOf, withClusterOptions } from '../options/options.ts';
import { inspectLocalImage } from '../push/local-image.ts';
import { Progress } from '../push/progress.ts';
import { type Outcome, pushToNode } from '../push/push-to-node.ts';
import { printable } from '../terminal/printable.ts';

const NODES_AT_ONCE = 4;

const Nodes = z.array(z.object({ ID: z.string(), Description: z.object({ Hostname: z.string() }) }));

const OUTCOMES: Record<Outcome, string> = {
  loaded: 'pushed',
  present: 'skipped, since it already has the image',
  forgotten: 'forgotten',
  absent: 'skipped, since it has no such push',
};

export function pushCommand(): Command {
  return withClusterOptions(new Command('push'))
    .description("copy an image from this machine's engine to every node that lacks it, with no registry")
    .argument('<image>', 'NAME or NAME:TAG')
    .option('--forget', 'undo a push: nodes clean the image up when it is unused, and pull its name again')
    .action(async (reference: string, { forget }: { forget?: boolean }, command: Command) => {
      const name = pushedName(reference);
      if (name === undefined) {
        throw new Error(`Give the image as NAME or NAME:TAG, not "${reference}". "docker tag" gives it a name.`);
      }
      const cluster = await clusterOf(command);
      const nodes = await call(cluster, { path: '/nodes' }, Nodes);
      if (nodes.length === 0) throw new Error('The cluster has no nodes. "starling join-command" says how to add one.');
      const push = { name, image: forget ? undefined : await inspectLocalImage(name) };

      const progress = new Progress(process.stdout);
      const failures: string[] = [];
      await pLimit(NODES_AT_ONCE).map(nodes, async (node) => {
        const host = printable(node.Description.Hostname);
        const onSent = (bytes: number, isAll: boolean): void =>
          progress.update(node, `${host}: ${(bytes / 1e6).toFixed(1)} MB sent${isAll ? ', loading' : ''}`, isAll);
        try {
          progress.finish(node, `${host}: ${OUTCOMES[await pushToNode(cluster, node.ID, push, onSent)]}`);
        } catch (error) {
          progress.finish(node, `${host}: failed`);
          failures.push(`\n  ${host}: ${printable(messageOf(error))}`);
        }
      });
      if (failures.length === 0) return;
      throw new Error(`${name} failed on ${failures.length} of ${nodes.length} nodes:${failures.sort().join('')}`);
    });
}
