import type { VNode } from 'preact';

interface MeterProps {
  label: string;
  value: number;
  total: number;
  format: (amount: number) => string;
}

export const Meter = ({ label, value, total, format }: MeterProps): VNode => (
  <label class="meter">
    <span>{label}</span>
    <span class="muted">
      {format(value)} of {format(total)}
    </span>
    <progress value={value} max={total || 1} />
  </label>
);
