import 'uplot/dist/uPlot.min.css';
import type { VNode } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import uPlot from 'uplot';
import type { Gauge } from '../../../core/protocol/summaries/services.ts';
import type { Lines } from './points.ts';

const LEAST_SPAN_MS = 60_000;
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium', hourCycle: 'h23' });

export interface ChartProps {
  lines: Lines;
  gauge: Gauge;
  showsPeak: boolean;
  /** The distances between ticks that read as round figures. */
  steps: number[];
  format: (amount: number) => string;
  /** What the chart shows, in words. */
  description: string;
}

/** A canvas cannot read a token, which names one colour for each scheme. An element can. */
function colourOf(element: HTMLElement, token: string): string {
  element.style.color = `var(--${token})`;
  return getComputedStyle(element).color;
}

function optionsFor(element: HTMLElement, { steps, format }: ChartProps): uPlot.Options {
  const token = (name: string) => (): string => colourOf(element, name);
  const { fontSize, fontFamily } = getComputedStyle(element);
  const axis = { stroke: token('muted'), font: `${fontSize} ${fontFamily}`, ticks: { show: false } };
  const level = { width: 1, points: { show: false } };
  return {
    width: element.clientWidth,
    height: element.clientHeight,
    ms: 1,
    padding: [8, 28, 0, 0],
    legend: { show: false },
    cursor: { show: false },
    scales: {
      x: { range: ({ data: [times] }) => spanOf(times[0] ?? 0, times[times.length - 1] ?? 0) },
      y: { range: (_, __, most) => [0, Math.max(most * 1.1, steps[0] ?? 1)] },
    },
    axes: [
      {
        ...axis,
        size: 32,
        gap: 10,
        space: 90,
        grid: { show: false },
        values: (_, at) => at.map((ms) => CLOCK.format(ms)),
      },
      {
        ...axis,
        incrs: steps,
        size: 72,
        grid: { stroke: token('line'), width: 1 },
        values: (_, amounts) => amounts.map(format),
      },
    ],
    series: [
      {},
      { stroke: token('accent'), width: 2, points: { size: 4, fill: token('accent') } },
      { stroke: token('busy'), ...level },
      { stroke: token('muted'), dash: [6, 4], ...level },
      { stroke: token('bad'), dash: [2, 3], ...level },
    ],
  };
}

const spanOf = (first: number, last: number): [number, number] => [Math.min(first, last - LEAST_SPAN_MS), last];

/** It begins with one more point, so that the levels cross the whole chart from the first sample on. */
function dataOf({ lines: [times, means, peaks], gauge, showsPeak }: ChartProps): uPlot.AlignedData {
  const all = [spanOf(times[0] ?? 0, times.at(-1) ?? 0)[0] - 1, ...times];
  const level = (amount: number | undefined): (number | null)[] => all.map(() => amount ?? null);
  const highest = showsPeak ? [null, ...peaks] : level(undefined);
  return [all, [null, ...means], highest, level(gauge.Reserved), level(gauge.Limit)];
}

export function Chart(props: ChartProps): VNode {
  const box = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(undefined);
  useEffect(() => {
    const element = box.current;
    if (!element) return;
    const chart = new uPlot(optionsFor(element, props), dataOf(props), element);
    plot.current = chart;
    const sizes = new ResizeObserver(() => chart.setSize({ width: element.clientWidth, height: element.clientHeight }));
    sizes.observe(element);
    const scheme = matchMedia('(prefers-color-scheme: dark)');
    const repaint = (): void => chart.redraw();
    scheme.addEventListener('change', repaint);
    return () => {
      scheme.removeEventListener('change', repaint);
      sizes.disconnect();
      chart.destroy();
    };
  }, []);
  useEffect(() => plot.current?.setData(dataOf(props)));
  return <div ref={box} class="chart" role="img" aria-label={props.description} />;
}
