import type { VNode } from 'preact';
import type { Outcome } from '../../../core/protocol/releases.ts';
import { Badge, type Tone } from '../../components/badge.tsx';

const TONES: Record<Outcome, Tone> = {
  deploying: 'busy',
  succeeded: 'good',
  failed: 'bad',
  detached: 'idle',
  interrupted: 'warning',
};

export const OutcomeBadge = ({ outcome }: { outcome: Outcome }): VNode => (
  <Badge tone={TONES[outcome]}>{outcome}</Badge>
);
