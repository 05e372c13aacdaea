import type { VNode } from 'preact';
import type { NodeRow } from '../../../core/protocol/summaries/cluster.ts';
import { Badge, type Tone } from '../../components/badge.tsx';

const TONES: Record<NodeRow['State'], Tone> = {
  ready: 'good',
  unknown: 'warning',
  down: 'bad',
  draining: 'busy',
  drained: 'idle',
  paused: 'idle',
};

export function NodeState({ node: { State, Severity } }: { node: Pick<NodeRow, 'State' | 'Severity'> }): VNode {
  if (Severity === 'error' && State !== 'down') return <Badge tone="bad">{State}, with an error</Badge>;
  return <Badge tone={TONES[State]}>{State}</Badge>;
}
