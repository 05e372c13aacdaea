import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { z } from 'zod';
import { InspectedImage } from '../../core/protocol/tunnel/push.ts';
import { messageOf } from '../../core/util/log.ts';
import { restoredVariables } from '../env/docker-env.ts';

/** What `docker` prints. It calls the user's own engine, even in a shell that `starling env` has aimed at a cluster. */
async function* docker(...args: string[]): AsyncGenerator<Buffer> {
  const env = { ...process.env, ...restoredVariables(process.env) };
  const child: ChildProcessWithoutNullStreams = spawn('docker', args, { env });
  const failure = Promise.all([once(child, 'close'), text(child.stderr)]).then(
    ([[status], complaint]) => (status === 0 ? undefined : complaint.trim() || 'it was stopped'),
    messageOf,
  );
  try {
    yield* child.stdout;
    const reason = await failure;
    if (reason !== undefined) throw new Error(`docker ${args.join(' ')} failed on this machine: ${reason}`);
  } finally {
    child.kill();
  }
}

export async function inspectLocalImage(name: string): Promise<InspectedImage> {
  return z.tuple([InspectedImage]).parse(JSON.parse(await text(docker('image', 'inspect', name))))[0];
}

/** By ID, so that every node gets the same image even if it is built again meanwhile. */
export function saveLocalImage({ Id }: InspectedImage): AsyncGenerator<Buffer> {
  return docker('save', Id);
}
