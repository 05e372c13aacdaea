import { Counter, Gauge, Registry } from 'prom-client';
import type { Family } from './families.ts';

/** Prometheus's text format. The registry lasts for one scrape, since a process knows only what the tables say. */
export async function expose(families: Family[]): Promise<{ text: string; contentType: string }> {
  const registry = new Registry();
  for (const { name, help, series } of families) {
    const options = { name, help, labelNames: Object.keys(series[0]?.labels ?? {}), registers: [registry] };
    const metric = name.endsWith('_total') ? new Counter(options) : new Gauge(options);
    // With no labels, the library would show a zero.
    if (series.length === 0) registry.removeSingleMetric(name);
    for (const { labels, value } of series) metric.inc(labels, value);
  }
  return { text: await registry.metrics(), contentType: registry.contentType };
}
