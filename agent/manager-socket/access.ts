import { posix } from 'node:path';
import { everyMount } from '../../core/driver/read-options.ts';
import { hasReadOnlySocket } from '../../core/protocol/socket.ts';
import type { Task } from '../contracts/task.ts';

/** Whose socket it is. Each service has its own, so a task cannot pass for another's. */
export interface Grant {
  /** Absent for the one socket that earlier agents gave to every task. */
  service?: string;
  isReadOnly: boolean;
}

export const SHARED: Grant = { isReadOnly: false };

export function grantOf({ spec }: Task): Grant {
  return { service: spec.serviceName, isReadOnly: hasReadOnlySocket(spec.serviceLabels) };
}

/** The folder's name is all that the next agent has to go by. */
export function folderOf({ service, isReadOnly }: Grant): string {
  return service === undefined ? '' : `${isReadOnly ? 'read-only' : 'full'}.${encodeURIComponent(service)}`;
}

export function grantIn(folder: string): Grant | undefined {
  const [, access, service] = /^(read-only|full)\.([\w.-]+)$/.exec(folder) ?? [];
  return service === undefined ? undefined : { service, isReadOnly: access === 'read-only' };
}

/** As the task spells them. */
export function bindSourcesOf({ spec }: Task): string[] {
  return everyMount(spec.template.ContainerSpec)
    .filter(({ Type }) => Type === 'bind')
    .map(({ Source = '' }) => Source);
}

export function isWithin(path: string, folder: string): boolean {
  return posix.relative(folder, path).split('/')[0] !== '..';
}

const NAME = String.raw`\w[\w.-]*`;

/**
 * Each has the same answer for every caller, so the cache can be shared. Left out are the reads that give join tokens,
 * files, logs, a config's data or a container's whole environment.
 */
const READS = [
  '_ping|version|info|events',
  `(services|tasks|nodes|networks)(/|/${NAME})?`,
  `containers/(json|${NAME}/stats)`,
  'images/json',
];
const READ = new RegExp(String.raw`^(GET|HEAD) (/v\d+\.\d+)?/(${READS.join('|')})(\?|$)`);

export const isOpenToReaders = (method: string, target: string): boolean => READ.test(`${method} ${target}`);

const SESSION = /\/(archive|export|get|attach\/ws)$/;
const CHATTER = /\/(resize|wait)$/;

/** Whether a call to the engine changes something, or takes files out. The engine decodes a path before it routes it. */
export function isWorthReporting(method: string, path: string): boolean {
  if (path.includes('%')) return true;
  return method === 'GET' ? SESSION.test(path) : method !== 'HEAD' && !(method === 'POST' && CHATTER.test(path));
}
