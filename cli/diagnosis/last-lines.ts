import { buffer } from 'node:stream/consumers';
import { messageOf } from '../../core/util/log.ts';
import { type Cluster, send } from '../client/cluster.ts';
import { framesOf } from '../client/log-frames.ts';
import type { ProblemWithLog } from './text.ts';

const LINES = 10;
const LONGEST_LINE = 500;

/** A diagnosis stands without the log, so a failure to get it is told and not thrown. */
export async function lastLines(cluster: Cluster, taskId: string): Promise<Pick<ProblemWithLog, 'Log' | 'LogError'>> {
  try {
    const response = await send(cluster, {
      path: `/tasks/${encodeURIComponent(taskId)}/logs?stdout=1&stderr=1&tail=${LINES}`,
    });
    const body = await buffer(response);
    if (response.statusCode !== 200)
      return { LogError: `the control plane answered with status ${response.statusCode}` };
    const { output, error } = response.headers['content-type']?.includes('multiplexed')
      ? unframed(body)
      : { output: body, error: undefined };
    const lines = output.length > 0 ? output.toString().trimEnd().split(/\r?\n/) : [];
    return { Log: lines.slice(-LINES).map((line) => line.slice(0, LONGEST_LINE)), LogError: error };
  } catch (error) {
    return { LogError: messageOf(error) };
  }
}

function unframed(body: Buffer): { output: Buffer; error: string | undefined } {
  const { frames, error } = framesOf(body);
  return { output: Buffer.concat(frames.map(({ bytes }) => bytes)), error };
}
