import { FRAME_HEADER_BYTES, FRAME_STREAMS } from '../../core/protocol/logs.ts';

export interface Frame {
  stream: 'stdout' | 'stderr';
  bytes: Buffer;
}

/** Takes a multiplexed log apart. `error` says why it is incomplete. */
export function framesOf(body: Buffer): { frames: Frame[]; error: string | undefined } {
  const frames: Frame[] = [];
  let error: string | undefined;
  for (let rest = body; rest.length >= FRAME_HEADER_BYTES; ) {
    const end = FRAME_HEADER_BYTES + rest.readUInt32BE(4);
    const bytes = rest.subarray(FRAME_HEADER_BYTES, end);
    const stream = FRAME_STREAMS[rest.readUInt8()];
    if (stream === 'error')
      error = String(bytes)
        .replace(/^.*reasons: /, '')
        .trim();
    else frames.push({ stream: stream === 'stderr' ? stream : 'stdout', bytes });
    rest = rest.subarray(end);
  }
  return { frames, error };
}
