import { DrainStatus } from '../../core/protocol/moves.ts';
import { counted } from '../../core/util/units.ts';
import { type Cluster, call } from '../client/cluster.ts';
import { confirm } from '../terminal/confirm.ts';
import { printable } from '../terminal/printable.ts';
import { follow, type MoveFlags, outputFor } from './follow.ts';

export interface DrainFlags extends MoveFlags {
  yes?: boolean;
}

const pathOf = (node: string): string => `/starling/nodes/${encodeURIComponent(node)}/drain`;

export async function drain(cluster: Cluster, node: string, flags: DrainFlags): Promise<void> {
  if (/^\.*$/.test(node)) throw new Error('Name a node. `docker node ls` lists them.');
  const before = await call(cluster, { path: pathOf(node) }, DrainStatus);
  if (before.State === 'none') await confirmVolumes(before, flags);
  const [path, name, out] = [pathOf(before.NodeID), printable(before.Node), outputFor(flags)];
  const cancel = `\`docker node update --availability active ${name}\``;

  let status = await call(cluster, { method: 'POST', path }, DrainStatus);
  if (status.State === 'draining') out.write(`Draining ${name}. It goes on if you leave, and ${cancel} cancels it.\n`);
  if (!flags.detach) {
    const read = (): Promise<DrainStatus> => call(cluster, { path }, DrainStatus);
    const isOver = ({ State }: DrainStatus): boolean => State === 'empty' || State === 'none';
    status = await follow({ first: status, read, isOver, out, timeoutMs: flags.timeout });
  }
  if (flags.json) console.log(JSON.stringify(status, null, 2));
  if (status.State === 'empty') out.write(`${name} is empty, and its availability is drain.\n`);
  else if (status.State === 'none') throw new Error(`The drain of ${name} was cancelled.`);
  else if (!flags.detach) {
    const left = counted(status.Moves.length, 'task');
    throw new Error(`${name} still has ${left}. The drain goes on: run this again to watch, or cancel with ${cancel}.`);
  }
}

/** With nobody to ask, the answer is no: a database that starts on an empty volume is hard to undo. */
async function confirmVolumes({ Node, Moves }: DrainStatus, { yes }: DrainFlags): Promise<void> {
  const leaving = Moves.filter(({ LocalVolumes }) => LocalVolumes.length > 0);
  for (const { Task, LocalVolumes } of leaving) {
    const warning = `${Task} keeps data on ${Node}, in ${LocalVolumes.join(', ')}. Its replacement starts without it.`;
    console.error(`warning: ${printable(warning)}`);
  }
  if (leaving.length === 0 || yes) return;
  await confirm('Drain it anyway?', 'To leave that data behind, add --yes.');
}
