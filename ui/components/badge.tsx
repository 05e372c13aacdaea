import { CircleCheck, CircleDashed, CircleMinus, CircleX, TriangleAlert } from 'lucide-preact';
import type { ComponentChildren, VNode } from 'preact';

/** Each tone has a shape as well as a colour. */
const ICONS = { good: CircleCheck, busy: CircleDashed, warning: TriangleAlert, bad: CircleX, idle: CircleMinus };
export type Tone = keyof typeof ICONS;

export function Badge({ tone, children }: { tone: Tone; children: ComponentChildren }): VNode {
  const Icon = ICONS[tone];
  return (
    <span class={`badge ${tone}`}>
      <Icon /> {children}
    </span>
  );
}
