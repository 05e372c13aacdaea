import type { Heartbeat, LivenessState, Node, NodeStatus } from './records.ts';
import { FEWEST_TO_SKIP, SHORTEST_PERIOD_TO_SKIP_MS } from './skipping.ts';

const MISSED_HEARTBEATS = 3;
/** An agent that was backing off from an absent control plane may take 8 s to call again. */
const RECONNECT_MS = 10_000;
/** How long past its time a check's timer may be before it is taken for lost. */
export const TIMER_SLACK_MS = 5000;
/** How long after its time a heartbeat may arrive, with nothing wrong. */
const TRAVEL_MS = 1000;

export interface LivenessView {
  nodes: Node[];
  heartbeats: ReadonlyMap<string, Heartbeat>;
  state: LivenessState | undefined;
  /** The control plane has just started, so nobody was listening before now. */
  restarted: boolean;
  periodMs: number;
  now: number;
}

export interface LivenessDecision {
  state: LivenessState;
  statuses: Map<string, NodeStatus>;
}

/**
 * Silence can be the control plane's own fault. So when the check is late, or most nodes fall silent at once, they are
 * only marked unknown until a fresh grace has passed; and while none at all is heard, no task is given up.
 */
export function decideLiveness({ nodes, heartbeats, state, restarted, periodMs, now }: LivenessView): LivenessDecision {
  const expiryOf = (node: Node): number => {
    const beat = heartbeats.get(node.id) ?? { at: node.createdAt, periodMs };
    return beat.at + MISSED_HEARTBEATS * beat.periodMs;
  };
  const watched = nodes.filter((node) => !node.status.lost);
  const silent = watched.filter((node) => expiryOf(node) <= now);

  // Nodes cut off together expire up to a period apart. The first must not be taken for a lone failure.
  // Lost nodes count here, since the rest go on skipping for a while after their leave is withdrawn.
  const mayBeSkipping = nodes.length >= FEWEST_TO_SKIP && periodMs >= SHORTEST_PERIOD_TO_SKIP_MS;
  const fading = watched.filter((node) => expiryOf(node) <= now + (mayBeSkipping ? 0.5 : 1.5) * periodMs);
  const silence = silent.length === 0 ? 'few' : extentOf(fading.length, watched.length);

  const late = restarted || !state || now - state.nextAt > Math.max(periodMs, TIMER_SLACK_MS);
  const earlier = state?.silence ?? 'few';
  const suspect = (earlier === 'few' && silence !== 'few') || (earlier === 'all' && silence !== 'all');
  const freshGrace = now + MISSED_HEARTBEATS * periodMs + RECONNECT_MS;
  // A grace that ends after a fresh one was given under a longer period.
  const graceUntil = late || suspect ? freshGrace : Math.min(state.graceUntil, freshGrace);

  const verdict: Omit<NodeStatus, 'since'> =
    now < graceUntil
      ? { state: 'unknown', message: 'waiting for a heartbeat after an outage' }
      : { state: 'down', message: 'heartbeat failure', lost: silence === 'all' ? undefined : true };
  const isNews = ({ status }: Node): boolean =>
    verdict.state === 'unknown' ? status.state === 'ready' : status.state !== 'down' || verdict.lost === true;

  // It still counts among the silent, so that an outage is seen for what it is.
  const unexcused = silent.filter(({ excusedUntil = 0 }) => excusedUntil <= now);

  // A node that is skipping looks like one that has just been cut off. So a verdict waits until half of the fleet has been
  // heard since its node was due, or until most are fading too.
  const isUnsure = mayBeSkipping && silence === 'few' && unexcused.length > 0;
  const middle = isUnsure ? medianOf(watched.map(expiryOf)) : Number.POSITIVE_INFINITY;
  const judged = unexcused.filter((node) => middle > expiryOf(node) + 2 * periodMs + TRAVEL_MS);

  const isBack = ({ id, status }: Node): boolean =>
    status.state !== 'ready' && (heartbeats.get(id)?.at ?? 0) > status.since;
  const back = watched.filter((node) => isBack(node) && expiryOf(node) > now);

  const deadlines = [...watched.map(expiryOf), ...(silent.length > 0 ? [graceUntil] : [])].filter((at) => at > now);
  if (judged.length < unexcused.length) deadlines.push(now);
  return {
    // Deadlines less than a second apart share a check.
    state: {
      nextAt: Math.max(
        now + 1000,
        deadlines.reduce((a, b) => Math.min(a, b), now + 2 * periodMs),
      ),
      graceUntil,
      silence,
      maySkip: watched.length >= FEWEST_TO_SKIP && silence === 'few' && now >= graceUntil,
    },
    statuses: new Map([
      ...back.map(({ id }): [string, NodeStatus] => [id, { state: 'ready', since: now }]),
      ...judged.filter(isNews).map(({ id }): [string, NodeStatus] => [id, { ...verdict, since: now }]),
    ]),
  };
}

/** More than half are no greater than this. */
function medianOf(numbers: number[]): number {
  return numbers.toSorted((a, b) => a - b)[Math.floor(numbers.length / 2)] ?? 0;
}

function extentOf(silent: number, watched: number): LivenessState['silence'] {
  if (silent === watched) return 'all';
  return silent > watched / 2 ? 'most' : 'few';
}
