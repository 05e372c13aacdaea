import type { VNode } from 'preact';
import type { TaskState } from '../../core/engine/task-state.ts';
import { Badge, type Tone } from './badge.tsx';

const TONES: Partial<Record<TaskState, Tone>> = {
  pending: 'warning',
  running: 'good',
  complete: 'idle',
  shutdown: 'idle',
  remove: 'idle',
  failed: 'bad',
  rejected: 'bad',
  orphaned: 'bad',
};

export const TaskStateBadge = ({ state }: { state: TaskState }): VNode => (
  <Badge tone={TONES[state] ?? 'busy'}>{state}</Badge>
);
