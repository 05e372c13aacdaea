import './usage.css';
import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { ErrorBoundary } from 'preact-iso/lazy';
import type { UsageSample } from '../../../core/protocol/summaries/services.ts';
import { counted, formatBytes } from '../../../core/util/units.ts';
import { useRead } from '../../api/queries.ts';
import { lazy } from '../../components/lazy.ts';
import { Loaded } from '../../components/loaded.tsx';
import { Card } from '../../components/page.tsx';
import type { ChartProps } from './chart.tsx';
import { linesOf, type Resource, WINDOW_MS, withSample } from './points.ts';

const Chart = lazy<ChartProps>(() => import('./chart.tsx').then((module) => module.Chart));

/** An idle task uses thousandths of a core. */
const formatCores = (nanoCpus: number): string => `${Number((nanoCpus / 1e9).toFixed(3))} CPU`;

const RESOURCES = {
  NanoCPUs: { title: 'CPU', format: formatCores, steps: [1e6, 1e7, 1e8, 1e9, 1e10].flatMap((n) => [n, 2 * n, 5 * n]) },
  MemoryBytes: { title: 'Memory', format: formatBytes, steps: Array.from({ length: 45 }, (_, power) => 2 ** power) },
};

/** The server keeps only the latest figures. These outlast a look at another tab of the same object. */
let gathered: { address: string; samples: UsageSample[] } | undefined;

function gather(address: string, sample: UsageSample): UsageSample[] {
  gathered = { address, samples: withSample(gathered?.address === address ? gathered.samples : [], sample) };
  return gathered.samples;
}

interface ResourceProps {
  resource: Resource;
  latest: UsageSample;
  samples: UsageSample[];
}

function ResourceCard({ resource, latest, samples }: ResourceProps): VNode {
  const { title, format, steps } = RESOURCES[resource];
  const gauge = latest[resource];
  const lines = linesOf(samples, resource);
  const showsPeak = latest.Sampled > 1;
  const known = lines[1].filter((mean) => mean !== null);
  const range = known.length > 0 && `from ${format(Math.min(...known))} to ${format(Math.max(...known))}`;
  const figure = (kind: string, term: string, amount: number | undefined, absent: string): VNode => (
    <div class={kind}>
      <dt>{term}</dt>
      <dd>{amount === undefined ? absent : format(amount)}</dd>
    </div>
  );
  return (
    <Card title={showsPeak ? `${title} per task` : title}>
      <dl class="gauge">
        {figure('mean', showsPeak ? 'Mean' : 'Now', gauge.Mean, 'unknown')}
        {showsPeak && figure('peak', 'Highest', gauge.Peak, 'unknown')}
        {figure('reserved', 'Reserved', gauge.Reserved, 'none')}
        {figure('limit', 'Limit', gauge.Limit, 'none')}
      </dl>
      <div class="chart-room">
        <ErrorBoundary>
          <Chart
            {...{ lines, gauge, showsPeak, format, steps }}
            description={`${title} since this page was opened: ${range || 'no figures'}`}
          />
        </ErrorBoundary>
      </div>
    </Card>
  );
}

function coverageOf({ Sampled, Measured, IsPartial }: UsageSample): string {
  const sample = IsPartial ? ` The first ${counted(Sampled, 'task')} stand for the rest.` : '';
  return Measured < Sampled
    ? `${sample} There are no fresh figures for ${counted(Sampled - Measured, 'task')}.`
    : sample;
}

function Charts({ address, latest }: { address: string; latest: UsageSample }): VNode {
  const samples = useMemo(() => gather(address, latest), [address, latest]);
  return (
    <>
      <div class="columns">
        <ResourceCard resource="NanoCPUs" {...{ latest, samples }} />
        <ResourceCard resource="MemoryBytes" {...{ latest, samples }} />
      </div>
      <p class="muted">
        The cluster keeps no history, so the charts fill while this page is open, for up to {WINDOW_MS / 60_000}{' '}
        minutes.{coverageOf(latest)}
      </p>
    </>
  );
}

/** `address` answers with a `UsageSample`. */
export function Usage({ address }: { address: string }): VNode {
  return <Loaded query={useRead<UsageSample>(address)}>{(latest) => <Charts {...{ address, latest }} />}</Loaded>;
}
