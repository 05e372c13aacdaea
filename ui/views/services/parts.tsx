import './services.css';
import type { VNode } from 'preact';
import type { PortConfig } from '../../../core/engine/service-spec.ts';
import type { FieldChange } from '../../../core/protocol/stacks.ts';
import type { Health } from '../../../core/protocol/summaries/services.ts';
import { Badge, type Tone } from '../../components/badge.tsx';

const TONES: Record<Health, Tone> = {
  failing: 'bad',
  short: 'bad',
  updating: 'busy',
  starting: 'busy',
  healthy: 'good',
  idle: 'idle',
};
const SHORT_DIGEST = 'sha256:'.length + 12;

export const HealthBadge = ({ health }: { health: Health }): VNode => <Badge tone={TONES[health]}>{health}</Badge>;

export function ImageName({ image }: { image: string }): VNode {
  const [name, digest] = image.split('@');
  return (
    <code title={image}>
      {name}
      {digest && <span class="muted">@{digest.slice(0, SHORT_DIGEST)}</span>}
    </code>
  );
}

function portInWords({ PublishedPort, TargetPort, Protocol, PublishMode }: PortConfig): string {
  return `${PublishedPort || 'any'} → ${TargetPort}/${Protocol}${PublishMode === 'host' ? ' (host)' : ''}`;
}

export const Ports = ({ ports }: { ports: PortConfig[] }): VNode => (
  <ul class="plain-list unbroken">
    {ports.map((port, at) => (
      <li key={at}>{portInWords(port)}</li>
    ))}
  </ul>
);

export const Changes = ({ changes }: { changes: FieldChange[] }): VNode => (
  <dl class="changes">
    {changes.map(({ Field, From, To }, at) => (
      <div key={at}>
        <dt>{Field}</dt>
        <dd>
          {From !== undefined && <del class="bad">{From}</del>}
          {To !== undefined && <ins class="good">{To}</ins>}
          {From === undefined && To === undefined && 'Changed'}
        </dd>
      </div>
    ))}
  </dl>
);
