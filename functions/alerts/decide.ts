import type { Alert, AlertKind } from '../../core/protocol/alerts.ts';
import { earliest, groupBy, isDefined } from '../../core/util/collections.ts';
import { timeOf } from '../http/views.ts';
import type { Finding } from './findings.ts';
import type { AlertState, Subject, Tracked } from './records.ts';

/** How long a problem must last. Others of its kind that turn up meanwhile share its message. */
const GRACE_MS: Record<AlertKind, number> = {
  'node-down': 20_000,
  'disk-low': 20_000,
  'service-failing': 60_000,
  'update-paused': 20_000,
  'update-rolled-back': 20_000,
  'job-failed': 20_000,
};
/** How long it must stay away, and how long if it has come back before. */
const CALM_MS = 60_000;
const FLAPPING_CALM_MS = 15 * 60_000;
const FLAP_MEMORY_MS = 30 * 60_000;
const LONGEST_HOLD_MS = 75_000;
const MESSAGE_GAP_MS = 30_000;

/** Of one kind. One more alert stands for the rest, which bounds both the record and a message. */
const MOST_NAMED = 25;
const MOST_ENDED = 100;
export const THE_REST = '*';

export interface Look {
  findings: Finding[];
  /** Of every node and service. */
  ids: ReadonlySet<string>;
  now: number;
}

export interface Decision {
  state: AlertState;
  /** What the next message says. With none, there is no message. */
  alerts: Alert[];
  wakeAt?: number;
}

const keyOf = ({ kind, id }: Pick<Subject, 'kind' | 'id'>): string => `${kind}/${id}`;
const dueAt = ({ firesAt, clearsAt }: Tracked): number | undefined => firesAt ?? clearsAt;

export function decideAlerts(before: AlertState, look: Look): Decision {
  const { now } = look;
  const tracked = track(before, look);
  const sendAt = timeToSend(tracked, before.sentAt, now);
  if (sendAt === undefined || sendAt > now) return { state: { ...before, tracked }, alerts: [], wakeAt: sendAt };

  const due = tracked.filter((each) => (dueAt(each) ?? Infinity) <= now);
  const ended = due.filter(({ firesAt }) => firesAt === undefined);
  const left = tracked
    .filter((each) => !ended.includes(each))
    .map((each): Tracked => (due.includes(each) ? announced(each) : each));
  return {
    state: {
      tracked: left,
      ended: [...before.ended, ...ended.map(({ kind, id }) => ({ kind, id, at: now }))].slice(-MOST_ENDED),
      sent: before.sent + 1,
      sentAt: now,
    },
    alerts: due.map((each) => alertOf(each, look)),
    wakeAt: timeToSend(left, now, now),
  };
}

const announced = ({ firesAt, explanation, ...rest }: Tracked): Tracked => ({ ...rest, isAnnounced: true });

function alertOf({ kind, id, name, count, since, firesAt, explanation }: Tracked, { ids }: Look): Alert {
  const alert = { kind, id, name, count, since: timeOf(since) };
  if (firesAt !== undefined) return { ...alert, status: 'firing', ...explanation };
  return { ...alert, status: 'resolved', removed: id === THE_REST || ids.has(id) ? undefined : true };
}

/** News waits for more of its kind that is on its way, but not for ever. */
function timeToSend(tracked: Tracked[], sentAt: number, now: number): number | undefined {
  const waiting = tracked.filter((each) => dueAt(each) !== undefined);
  const batches = groupBy(waiting, ({ kind, firesAt }) => `${kind}/${firesAt === undefined}`);
  const spans = [...batches.values()].map((batch) => {
    const times = batch.map(dueAt).filter(isDefined);
    const first = Math.min(...times);
    return { first, last: Math.max(...times.filter((at) => at <= first + LONGEST_HOLD_MS)) };
  });
  const first = earliest(spans.map((span) => span.first));
  if (first === undefined) return undefined;
  if (first > now) return Math.max(first, sentAt + MESSAGE_GAP_MS);
  const last = Math.max(...spans.filter((span) => span.first <= now).map((span) => span.last));
  return Math.max(Math.min(last, first + LONGEST_HOLD_MS), sentAt + MESSAGE_GAP_MS);
}

function track({ tracked, ended }: AlertState, { findings, ids, now }: Look): Tracked[] {
  const found = new Map(bounded(findings, tracked).map((each) => [keyOf(each), each]));
  const known = new Set(tracked.map(keyOf));
  const lately = new Set(ended.filter(({ at }) => now - at < FLAP_MEMORY_MS).map(keyOf));
  const fresh = [...found.values()]
    .filter((each) => each.explanation && !known.has(keyOf(each)))
    .map(
      ({ isFinal, ...each }): Tracked => ({
        ...each,
        isFinal: isFinal || undefined,
        since: now,
        firesAt: now + GRACE_MS[each.kind],
        isFlapping: lately.has(keyOf(each)) || undefined,
      }),
    );
  const followed = tracked.map((each) => {
    const finding = found.get(keyOf(each));
    return finding ? stillThere(each, finding, now) : gone(each, ids.has(each.id), now);
  });
  return [...followed.filter(isDefined), ...fresh];
}

function stillThere(alert: Tracked, { explanation, count, isFinal }: Finding, now: number): Tracked | undefined {
  if (!explanation) return alert.isAnnounced || alert.isFinal ? alert : undefined;
  const isFlapping = alert.isFlapping || alert.clearsAt !== undefined || undefined;
  const lasting = { ...alert, clearsAt: undefined, isFlapping };
  if ((count ?? 0) > (alert.count ?? 0)) return { ...lasting, count, explanation, firesAt: now + GRACE_MS[alert.kind] };
  return alert.firesAt === undefined
    ? lasting
    : { ...lasting, explanation, isFinal: alert.isFinal || isFinal || undefined };
}

function gone(alert: Tracked, exists: boolean, now: number): Tracked | undefined {
  if (!alert.isAnnounced && !alert.isFinal) return undefined;
  const clearsAt = now + (alert.isFlapping && exists ? FLAPPING_CALM_MS : CALM_MS);
  return { ...alert, clearsAt: Math.min(clearsAt, alert.clearsAt ?? clearsAt) };
}

/** Those that are tracked keep their places. */
function bounded(findings: Finding[], tracked: Tracked[]): Finding[] {
  const known = new Set(tracked.map(keyOf));
  return [...groupBy(findings, ({ kind }) => kind)].flatMap(([kind, alike]) => {
    const room = MOST_NAMED - tracked.filter((each) => each.kind === kind && each.id !== THE_REST).length;
    const others = alike.filter((each) => each.explanation && !known.has(keyOf(each)));
    const named = [...alike.filter((each) => known.has(keyOf(each))), ...others.slice(0, room)];
    const count = others.length - room;
    if (count <= 0) return named;
    const explanation = { cause: 'There are too many to name.', fix: 'Run `starling status`.' };
    return [...named, { kind, id: THE_REST, name: 'others', count, explanation }];
  });
}
