import { text } from 'node:stream/consumers';
import { compareVersions, MIN_API_VERSION } from '../../core/util/version.ts';
import { openSocket } from '../../platform/http-client.ts';

const VERSION = /(?<=^\/v)\d+\.\d+(?=\/)/;
const TOO_OLD = /is too old\. Minimum supported API version is (\d+\.\d+)/;

/**
 * Engine 29 refuses versions that the control plane serves and that clients still pin, so such a request is put to it
 * in the oldest that it takes. The engine is asked each time, which is quick, as it can be upgraded under the agent.
 */
export async function targetForEngine(engineSocket: string, target: string, signal: AbortSignal): Promise<string> {
  const [version] = VERSION.exec(target) ?? [];
  if (version === undefined || compareVersions(version, MIN_API_VERSION) < 0) return target;
  const [, oldest = version] =
    TOO_OLD.exec(await text(await openSocket(engineSocket, `/v${version}/_ping`, { signal }))) ?? [];
  return target.replace(VERSION, oldest);
}
