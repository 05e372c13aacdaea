import { median } from '../../support/bench/figures.ts';
import { send } from '../../support/socket-client.ts';

const LISTINGS = 5;

/** The median time to the last byte of `GET /tasks`, and what it held. */
export async function timeListing(socketPath: string) {
  const times: number[] = [];
  let parts: Buffer[];
  while (times.length < LISTINGS) {
    const began = Date.now();
    parts = await (await send(socketPath, '/tasks')).toArray();
    times.push(Date.now() - began);
  }
  return { seconds: median(times) / 1000, tasks: JSON.parse(Buffer.concat(parts).toString()) };
}
