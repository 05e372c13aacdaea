import type { Alert, AlertKind, AlertPayload } from '../../core/protocol/alerts.ts';
import { groupBy, sum } from '../../core/util/collections.ts';
import { counted } from '../../core/util/units.ts';
import { timeOf } from '../http/views.ts';
import { THE_REST } from './decide.ts';

const NAMES_SHOWN = 10;
const CAUSES_SHOWN = 3;

const WORDS: Record<AlertKind, [noun: string, trouble: string]> = {
  'node-down': ['node', 'down'],
  'disk-low': ['node', 'nearly out of disk'],
  'service-failing': ['service', 'short of tasks or crashing'],
  'update-paused': ['update', 'paused'],
  'update-rolled-back': ['update', 'rolled back'],
  'job-failed': ['job', 'failed'],
};

/** Slack then makes no links of addresses, and fetches none. */
const PLAIN = { parse: 'none', unfurl_links: false, unfurl_media: false } as const;

/**
 * Slack needs only its three escapes. Mattermost ignores the flags, and always reads mentions and Markdown, so a space
 * of no width breaks those. Host names and images stay whole, for pasting.
 */
export function inert(text: string): string {
  return text
    .replaceAll('&', '&amp;')
    .replaceAll('<', '&lt;')
    .replaceAll('>', '&gt;')
    .replace(/@(?!sha256:)|\](?=\()/g, '$&\u200b');
}

function paragraph({ kind, status }: Alert, alike: Alert[]): string {
  const [noun, trouble] = WORDS[kind];
  const total = sum(alike, ({ count = 1 }) => count);
  const shown = alike.filter(({ id }) => id !== THE_REST).slice(0, NAMES_SHOWN);
  const names = shown.map(({ name, removed }) => (removed ? `${name} (removed)` : name)).join(', ');
  const rest = total > shown.length ? ` and ${total - shown.length} more` : '';
  const list = shown.length > 0 ? `: ${names}${rest}` : ', beside those already named';
  const heading = `${status.toUpperCase()}: ${counted(total, noun)} ${trouble}${list}`;
  const explained = status === 'firing' ? shown.slice(0, CAUSES_SHOWN) : [];
  return [heading, ...explained.map(({ name, cause, fix }) => `• ${name}: ${cause} Fix: ${fix}`)].join('\n');
}

export function alertsPayload(cluster: string, alerts: Alert[], now: number): AlertPayload {
  const firingFirst = alerts.toSorted((a, b) => a.status.localeCompare(b.status));
  const paragraphs = [...groupBy(firingFirst, ({ kind, status }) => `${kind}/${status}`).values()].flatMap((alike) =>
    alike.slice(0, 1).map((first) => paragraph(first, alike)),
  );
  const text = inert(paragraphs.join('\n'));
  return { type: 'alerts', timestamp: timeOf(now), cluster, text, ...PLAIN, alerts: firingFirst };
}

export function testPayload(cluster: string, now: number): AlertPayload {
  const text = `This is a test of the alerts of Starling cluster ${cluster}.`;
  return { type: 'test', timestamp: timeOf(now), cluster, text, ...PLAIN, alerts: [] };
}
