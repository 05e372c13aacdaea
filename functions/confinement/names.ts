import { STACK_LABEL } from '../../core/protocol/stacks.ts';
import { type Held, type Holdings, isOwn } from './holdings.ts';
import { type Labels, stackIn } from './labels.ts';
import type { Refusal } from './refusal.ts';

/** A name, or all the names that a template could give. */
export interface Pattern {
  start: string;
  isExact: boolean;
}

export const exactly = (name: string): Pattern => ({ start: name, isExact: true });

/** A template can print anything, so only the text before it is known. The service's name is known too. */
export function patternOf(text: string, serviceName = ''): Pattern {
  const [start = '', ...rest] = text.replace(/^\{\{ *\.Service\.Name *\}\}/, () => serviceName).split('{{');
  return { start, isExact: rest.length === 0 };
}

/** Whether one name could fit both. Names are the same in any letter case. */
export function overlap(one: Pattern, other: Pattern): boolean {
  const [a, b] = [one.start.toLowerCase(), other.start.toLowerCase()];
  return a === b || (!one.isExact && b.startsWith(a)) || (!other.isExact && a.startsWith(b));
}

export const prefixOf = (stack: string): Pattern => ({ start: `${stack}_`, isExact: false });

export const foreign = (field: string, advice: string): Refusal[] => [{ field, right: 'stack.other', advice }];

/** A name is the stack's whose prefix it has. Of `a` and `a_b`, the longer gets `a_b_c`. */
export function judgeName(holdings: Holdings, field: string, name: Pattern, stacks = holdings.scope.stacks): Refusal[] {
  const fitting = stacks.filter((stack) => name.start.startsWith(`${stack}_`));
  if (fitting.length === 0) {
    return foreign(field, `the name must start with ${stacks.map((stack) => `${stack}_`).join(' or ')}`);
  }
  const longest = Math.max(...fitting.map(({ length }) => length));
  const isContested = holdings.rivals.some((rival) => rival.length >= longest && overlap(name, prefixOf(rival)));
  return isContested ? foreign(field, "the name could fall under another stack's prefix; choose another") : [];
}

/** What exists is judged by its owner, and what does not by who could come to own its name. */
export function judgeReference(holdings: Holdings, field: string, name: string, found: Held | undefined): Refusal[] {
  if (!found) return judgeName(holdings, field, exactly(name));
  return isOwn(holdings, found.stack) ? [] : foreign(field, `${name} is not in this token's stacks`);
}

interface Labelled {
  Name?: string | undefined;
  Labels?: Labels;
}

/** A new object joins one of the token's stacks, under its prefix. One that exists stays in the stack that it is in. */
export function judgeIdentity(
  holdings: Holdings,
  { Name = '', Labels }: Labelled,
  current?: Pick<Held, 'stack'>,
): Refusal[] {
  const field = `Labels.${STACK_LABEL}`;
  const stack = stackIn(Labels);
  if (stack === undefined || !isOwn(holdings, stack)) {
    return foreign(field, `it must be ${holdings.scope.stacks.join(' or ')}`);
  }
  if (!current) return judgeName(holdings, 'Name', exactly(Name), [stack]);
  return current.stack === stack ? [] : foreign(field, 'an object cannot move into a stack, or between stacks');
}

/** For the labels of a container or a local volume, which need not name a stack. */
export function judgeClaim(field: string, labels: Labels, stack: string | undefined): Refusal[] {
  const claimed = stackIn(labels);
  return claimed === undefined || claimed === stack
    ? []
    : foreign(`${field}.${STACK_LABEL}`, "it must be the service's");
}
