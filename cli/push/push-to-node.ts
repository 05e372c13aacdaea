import { pipeline } from 'node:stream/promises';
import { constants, createGzip } from 'node:zlib';
import {
  fingerprintOf,
  type InspectedImage,
  PUSH_API,
  PushLine,
  type PushParams,
} from '../../core/protocol/tunnel/push.ts';
import { jsonLines } from '../../platform/json-lines.ts';
import type { Cluster } from '../client/cluster.ts';
import { openTunnel } from '../client/tunnel.ts';
import { saveLocalImage } from './local-image.ts';

export type Outcome = Exclude<PushLine['state'], 'needed'>;

export interface Push {
  name: string;
  /** Without it, the node forgets the name. */
  image: InspectedImage | undefined;
}

/** `onSent` hears how much of the archive has gone, and whether that is all. */
export async function pushToNode(
  cluster: Cluster,
  nodeId: string,
  { name, image }: Push,
  onSent: (bytes: number, isAll: boolean) => void,
): Promise<Outcome> {
  const params: PushParams = {
    Name: name,
    Image: image && {
      Id: image.Id,
      Fingerprint: fingerprintOf(image),
      Platform: { OS: image.Os, Architecture: image.Architecture },
    },
  };
  const tunnel = await openTunnel(cluster, PUSH_API, { Node: nodeId, ...params });
  async function* counted(archive: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    let bytes = 0;
    for await (const chunk of archive) {
      bytes += chunk.length;
      onSent(bytes, false);
      yield chunk;
    }
    onSent(bytes, true);
  }

  for await (const json of jsonLines(tunnel)) {
    const { state } = PushLine.parse(json);
    if (state !== 'needed') return state;
    if (!image) break;
    // A failure destroys the tunnel, and so comes out of this loop.
    const gzip = createGzip({ level: constants.Z_BEST_SPEED, chunkSize: 128 * 1024 });
    pipeline(counted(saveLocalImage(image)), gzip, tunnel).catch(() => {});
  }
  throw new Error('the node did not say what came of it');
}
