import { STACK_LABEL } from '../../../core/protocol/stacks.ts';
import type { Findings } from './findings.ts';
import type { Project } from './project.ts';
import type { Spelling } from './spellings.ts';

/** What a part of the file is translated within. */
export interface Scope {
  stack: string;
  project: Project;
  /** Where Compose starts relative paths from. */
  directory: string;
  findings: Findings;
}

export interface ServiceScope extends Scope {
  /** The service's name in the file. */
  key: string;
  spelling: Spelling;
}

/** Compose allows fewer names for a project than Swarm does for a stack. */
export function projectName(stack: string): string {
  return stack.toLowerCase().replace(/^[^a-z0-9]|[^\w-]/g, '0');
}

export function fullName(scope: Scope, kind: 'networks' | 'volumes' | 'secrets' | 'configs', key: string): string {
  const { name, external } = scope.project[kind]?.[key] ?? {};
  if (external) return name ?? key;
  return name === undefined || name === `${projectName(scope.stack)}_${key}` ? `${scope.stack}_${key}` : name;
}

export function stackLabels({ stack }: Scope, labels: Record<string, string> = {}): Record<string, string> {
  return { ...labels, [STACK_LABEL]: stack };
}
