import { FlaskConical } from 'lucide-preact';
import type { VNode } from 'preact';

/** The demo's server marks the page that it serves. */
export const IS_DEMO = 'demo' in document.documentElement.dataset;

export const DemoMark = (): VNode | null =>
  IS_DEMO ? (
    <p class="demo-mark">
      <FlaskConical />
      <span>
        <strong>Demo.</strong> Nodes and containers are simulated.
      </span>
    </p>
  ) : null;
