import { RebalanceStatus } from '../../core/protocol/moves.ts';
import { counted } from '../../core/util/units.ts';
import { type Cluster, call } from '../client/cluster.ts';
import { printable } from '../terminal/printable.ts';
import { follow, type MoveFlags, outputFor, routeOf } from './follow.ts';

export interface RebalanceFlags extends MoveFlags {
  dryRun?: boolean;
}

const PATH = '/starling/rebalance';

const isOver = ({ Moves }: RebalanceStatus): boolean => Moves.every(({ State }) => State === 'given-up');

export async function rebalance(cluster: Cluster, services: string[], flags: RebalanceFlags): Promise<void> {
  const out = outputFor(flags);
  const say = (line: string): void => void out.write(`${printable(line)}\n`);
  const body = { Services: services, DryRun: flags.dryRun };
  const plan = await call(cluster, { method: 'POST', path: PATH, body }, RebalanceStatus);
  const tasks = counted(plan.Moves.length, 'task');
  for (const { Service, Reason } of plan.Skipped) say(`${Service} is left alone: ${Reason}.`);
  if (plan.Partial) say('This is as much as one rebalance moves. Run it again afterwards.');

  if (flags.dryRun || flags.detach || plan.Moves.length === 0) {
    for (const move of plan.Moves) say(routeOf(move));
    say(plan.Moves.length === 0 ? 'Nothing to move.' : `${flags.dryRun ? 'Would move' : 'Moving'} ${tasks}.`);
    if (flags.json) console.log(JSON.stringify(plan, null, 2));
    return;
  }

  say(`Moving ${tasks}. It goes on if you leave.`);
  const planned = new Set(plan.Moves.map(({ TaskID }) => TaskID));
  const query = new URLSearchParams(services.map((name): [string, string] => ['service', name]));
  const read = async (): Promise<RebalanceStatus> => {
    const { Moves } = await call(cluster, { path: `${PATH}?${query}` }, RebalanceStatus);
    return { ...plan, Moves: Moves.filter(({ TaskID }) => planned.has(TaskID)) };
  };
  const last = await follow({ first: plan, read, isOver, out, timeoutMs: flags.timeout });
  if (flags.json) console.log(JSON.stringify({ ...plan, Left: last.Moves }, null, 2));
  const left = `${last.Moves.length} of ${tasks}`;
  if (!isOver(last)) throw new Error(`${left} did not move in time. The rebalance goes on: run this again to watch.`);
  if (last.Moves.length > 0) throw new Error(`${left} could not move, and kept running in the old place.`);
  say(`Moved ${tasks}.`);
}
