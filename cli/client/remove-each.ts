import { z } from 'zod';
import { messageOf } from '../../core/util/log.ts';
import { type Cluster, call, Refusal } from './cluster.ts';

/** Prints each reference that it has removed. One mistyped name must not leave the rest in force. */
export async function removeEach(cluster: Cluster, collection: string, references: string[]): Promise<void> {
  const complaints: string[] = [];
  for (const reference of references) {
    try {
      await call(cluster, { method: 'DELETE', path: `${collection}/${encodeURIComponent(reference)}` }, z.unknown());
      console.log(reference);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      complaints.push(messageOf(error));
    }
  }
  if (complaints.length > 0) throw new Error(complaints.join('\n'));
}
