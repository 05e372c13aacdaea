import type { FieldChange, Stack, Step } from '../../core/protocol/stacks.ts';
import { counted } from '../../core/util/units.ts';
import { printable } from '../terminal/printable.ts';

const SIGNS: Record<Step['Action'], string> = {
  create: '+',
  update: '~',
  rotate: '~',
  run: '>',
  remove: '-',
  keep: ' ',
};

export const isOfJob = ({ Kind, Name }: Step, { Services }: Stack): boolean =>
  Kind === 'service' &&
  Services.some(({ Spec }) => Spec.Name === Name && (Spec.Mode?.ReplicatedJob ?? Spec.Mode?.GlobalJob));

export function planText(name: string, steps: Step[], stack: Stack): string {
  const changes = steps.filter(({ Action }) => Action !== 'keep');
  if (changes.length === 0) return `Nothing to change in ${printable(name)}.`;
  const kept = steps.filter(({ Kind, Action }) => Kind === 'service' && Action === 'keep').length;
  const rest = kept > 0 ? [`  ${counted(kept, 'service')} unchanged`] : [];
  return [`Plan for ${name}:`, ...changes.flatMap((step) => linesOf(step, isOfJob(step, stack))), ...rest]
    .map(printable)
    .join('\n');
}

function linesOf({ Kind, Name, Action, Changes, Restarts, OnDemand }: Step, isJob: boolean): string[] {
  const restarts = Restarts ? `restarts ${counted(Restarts, 'task')}` : 'restarts no task';
  const effect =
    Kind === 'service' && Action === 'update' ? ` (${isJob && !OnDemand ? 'runs the job again' : restarts})` : '';
  return [`${SIGNS[Action]} ${Action} ${Kind} ${Name}${effect}`, ...Changes.map((each) => `    ${changeText(each)}`)];
}

function changeText({ Field, From, To }: FieldChange): string {
  if (From === undefined && To === undefined) return `${Field} changes`;
  return `${Field}: ${From ?? '(none)'} -> ${To ?? '(none)'}`;
}
