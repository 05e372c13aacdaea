import { z } from 'zod';
import { Release } from '../../core/protocol/releases.ts';
import { unique } from '../../core/util/collections.ts';
import { type Cluster, call } from '../client/cluster.ts';
import { printable } from '../terminal/printable.ts';
import { table } from '../terminal/table.ts';
import { stackPath } from './session.ts';

const IMAGES_SHOWN = 3;

export const readHistory = (cluster: Cluster, stack: string): Promise<Release[]> =>
  call(cluster, { path: `${stackPath(stack)}/releases` }, z.array(Release));

export function historyText(stack: string, history: Release[]): string {
  if (history.length === 0) return `${stack} has no releases. Only "starling deploy" makes them.`;
  const rows = history.map(({ Number: number, CreatedAt, Token, Outcome, RollbackTo, Images, Message }, at) => [
    String(number),
    CreatedAt.replace(/\.\d+/, ''),
    Token,
    RollbackTo === undefined ? Outcome : `${Outcome} (rollback to ${RollbackTo})`,
    newImages(Images, history[at - 1]?.Images),
    Message?.split('\n')[0] ?? '',
  ]);
  return table([
    ['RELEASE', 'CREATED', 'TOKEN', 'OUTCOME', 'NEW IMAGES', 'CAUSE'],
    ...rows.map((row) => row.map(printable)),
  ]);
}

function newImages(images: Release['Images'], before: Release['Images'] = {}): string {
  const changed = Object.entries(images).filter(([service, image]) => before[service] !== image);
  const names = unique(changed.map(([, image]) => image.replace(/(@sha256:\w{12})\w+$/, '$1')));
  const more = names.length > IMAGES_SHOWN ? ` and ${names.length - IMAGES_SHOWN} more` : '';
  return names.slice(0, IMAGES_SHOWN).join(', ') + more;
}
