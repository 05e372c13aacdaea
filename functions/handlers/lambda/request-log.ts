import { AGENT_API } from '../../../core/protocol/agent.ts';
import { withoutShare } from '../../../core/protocol/split-token.ts';
import { CLIENT_ENDS } from '../../../core/protocol/tunnel/messages.ts';
import type { Logger } from '../../../core/util/log.ts';

const SLOW_MS = 3000;
const LONGEST_PATH = 200;

export interface Served {
  requestId: string;
  sourceIp: string;
  method: string;
  /** With no query, which may hold users' text. */
  path: string;
  status: number;
  /** Until the headers were ready. */
  ms: number;
}

/** Logs are billed by the byte, and nearly all requests are heartbeats or a waiting CLI. Those are left to `debug`. */
export function logRequest(log: Logger, served: Served): void {
  const { method, status, ms } = served;
  const path = withoutShare(served.path).slice(0, LONGEST_PATH);
  const isChore = path.startsWith(`${AGENT_API}/`) ? path !== `${AGENT_API}/join` : path.startsWith(`${CLIENT_ENDS}/`);
  const isChange = method !== 'GET' && method !== 'HEAD' && !isChore;
  // The CLI looks a name up by trying it, so a 404 is routine.
  const isRefused = status >= 400 && status !== 404;
  log[isChange || isRefused || ms >= SLOW_MS ? 'info' : 'debug']({ ...served, path }, 'request');
}
