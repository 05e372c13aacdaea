import type { CallName, ContainerCall } from '../../../core/protocol/tunnel/container-calls.ts';
import type { NodeConfig } from '../../config/schema.ts';

interface EngineRoute {
  method: string;
  /** After `/containers/ID/`, or for a call on an exec, after `/exec/ID/`. */
  path: string;
  query?: string[];
  isOnExec?: true;
  /** It reaches inside the container, which `allow_exec: false` forbids. */
  enters?: true;
}

/** All that a tunnel can ask of the engine. */
export const ENGINE_ROUTES: Record<CallName, EngineRoute> = {
  inspect: { method: 'GET', path: 'json', query: ['size'] },
  logs: {
    method: 'GET',
    path: 'logs',
    query: ['follow', 'stdout', 'stderr', 'since', 'until', 'timestamps', 'tail', 'details'],
  },
  top: { method: 'GET', path: 'top', query: ['ps_args'] },
  stats: { method: 'GET', path: 'stats', query: ['stream', 'one-shot'] },
  kill: { method: 'POST', path: 'kill', query: ['signal'] },
  stop: { method: 'POST', path: 'stop', query: ['t', 'signal'] },
  stat: { method: 'HEAD', path: 'archive', query: ['path'], enters: true },
  download: { method: 'GET', path: 'archive', query: ['path'], enters: true },
  upload: { method: 'PUT', path: 'archive', query: ['path', 'noOverwriteDirNonDir', 'copyUIDGID'], enters: true },
  'create-exec': { method: 'POST', path: 'exec', enters: true },
  'start-exec': { method: 'POST', path: 'start', isOnExec: true, enters: true },
  'resize-exec': { method: 'POST', path: 'resize', query: ['h', 'w'], isOnExec: true, enters: true },
  'inspect-exec': { method: 'GET', path: 'json', isOnExec: true, enters: true },
};

export const EXEC_IS_OFF = 'exec and cp are turned off on this node; they need allow_exec: true';

/** Why the node's configuration refuses the call, if it does. */
export function refusalOf(
  { allow_exec, allow_privileged }: Pick<NodeConfig, 'allow_exec' | 'allow_privileged'>,
  name: CallName,
  isPrivileged = false,
): string | undefined {
  if (ENGINE_ROUTES[name].enters && !allow_exec) return EXEC_IS_OFF;
  return isPrivileged && !allow_privileged ? 'exec --privileged needs allow_privileged: true on this node' : undefined;
}

/** Only the parameters that the route is listed with are passed on. */
export function enginePath({ name, query, execId }: ContainerCall, containerId: string): string {
  const { path, query: known = [], isOnExec } = ENGINE_ROUTES[name];
  const kept = new URLSearchParams(Object.entries(query).filter(([key]) => known.includes(key)));
  return `${isOnExec ? `/exec/${execId}` : `/containers/${containerId}`}/${path}?${kept}`;
}
