import type { TaskTemplate } from '../../core/engine/service-spec.ts';
import type { AssignedTask, TaskSpec } from '../../core/protocol/agent.ts';
import type { Random } from '../../core/util/ids.ts';
import type { Logger } from '../../core/util/log.ts';

export const idOf = (name: string) => name.padEnd(25, '0');

export const NODE_ID = idOf('node');

export function specOf(template: TaskTemplate, more: Partial<TaskSpec> = {}): TaskSpec {
  return {
    revision: 'r1',
    serviceId: idOf('web'),
    serviceName: 'web',
    serviceLabels: {},
    template,
    ports: [],
    ...more,
  };
}

export const SPEC = specOf({ ContainerSpec: { Image: 'web:1' } });

export function taskOf(name: string, more: Partial<AssignedTask> = {}): AssignedTask {
  const task = { id: idOf(name), revision: 'r1', slot: 1, genericResources: [] };
  return { ...task, desiredState: 'running', state: 'assigned', ...more };
}

export function seededRandom(seed = 1): Random {
  let state = seed;
  return (bound) => {
    state = (state * 48_271) % 2_147_483_647;
    return state % bound;
  };
}

export function recordingLog(): Logger & { lines: string[] } {
  const lines: string[] = [];
  const write = (level: string) => (fields: object, message: string) => {
    lines.push(`${level} ${message} ${JSON.stringify(fields)}`);
  };
  return { lines, debug: write('debug'), info: write('info'), warn: write('warn'), error: write('error') };
}
