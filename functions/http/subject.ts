import { STACK_LABEL } from '../../core/protocol/stacks.ts';
import type { Subject } from './action.ts';
import type { Guarded } from './route.ts';

/** The part of a call that a lookup needs. Give it `c.var`. */
export type Access = Pick<Guarded['Variables'], 'admit' | 'sees'>;

interface Labelled {
  id?: string;
  name: string;
  labels?: Record<string, string> | undefined;
}

/** An object belongs to the stack that its label names, whatever its own name is. */
export const subjectOf = (kind: Subject['kind'], { id, name, labels }: Labelled): Subject => ({
  kind,
  name,
  stack: labels?.[STACK_LABEL],
  ...(kind === 'network' && { id }),
});

export const stackSubject = (name: string): Subject => ({ kind: 'stack', name, stack: name });
