import { expect, test } from 'vitest';
import { decideLiveness } from '../../../functions/nodes/decide-liveness.ts';
import { aNode, LOST, NOW, SECOND } from '../../support/records.ts';

const PERIOD = 5 * SECOND;

/** Each node is the seconds since its heartbeat, and perhaps its status. Gives each one's verdict, or `-` for none. */
function verdicts(fleet, { restarted = false, lateBy = 0, graceLeft = 0, silence = 'few' } = {}) {
  const entries = fleet.map((each) => [each].flat());
  const nodes = entries.map(([, status], at) => aNode(`n${at}`, status));
  const { statuses } = decideLiveness({
    nodes,
    heartbeats: new Map(entries.map(([age], at) => [`n${at}`, { at: NOW - age * SECOND, periodMs: PERIOD }])),
    state: { nextAt: NOW - lateBy * SECOND, graceUntil: NOW + graceLeft * SECOND, silence },
    restarted,
    periodMs: PERIOD,
    now: NOW,
  });
  return nodes.map(({ id }) => (statuses.get(id)?.lost ? 'lost' : (statuses.get(id)?.state ?? '-'))).join(' ');
}

const UNKNOWN = { state: 'unknown' };
const DOWN = { state: 'down' };

test.each([
  ['a node that is heard stays as it is', [1, 14, 1], {}, '- - -'],
  ['one that misses three heartbeats is lost', [15, 1, 1], {}, 'lost - -'],
  ['a lost node is not judged again', [[99, LOST], 1, 1], {}, '- - -'],
  ['after a start, silence may be our own fault', [15, 1, 1], { restarted: true }, 'unknown - -'],
  ['so it may after a late check', [15, 1, 1], { lateBy: 6 }, 'unknown - -'],
  ['and when most nodes fall silent together', [15, 15, 1], {}, 'unknown unknown -'],
  ['the first of those is not taken for a lone failure', [15, 11, 1], {}, 'unknown - -'],
  ['an unknown node keeps its tasks during the grace', [[30, UNKNOWN], 1, 1], { graceLeft: 1 }, '- - -'],
  ['and is lost after it', [[40, UNKNOWN], [40, UNKNOWN], 1], { silence: 'most' }, 'lost lost -'],
  [
    'while no node is heard, none is lost',
    [
      [40, UNKNOWN],
      [40, UNKNOWN],
    ],
    { silence: 'all' },
    'down down',
  ],
  [
    'the first to come back starts a fresh grace for the rest',
    [
      [99, DOWN],
      [1, DOWN],
    ],
    { silence: 'all' },
    '- ready',
  ],
  ['an unknown node that is heard is ready', [[1, UNKNOWN], 1, 1], {}, 'ready - -'],
])('%s', (_, fleet, circumstances, expected) => expect(verdicts(fleet, circumstances)).toBe(expected));

test.each([
  ['when the first node would expire', 8, 7],
  ['within two periods', 0, 10],
  ['no sooner than in a second', 14.9, 1],
])('the next check is %s', (_, age, seconds) => {
  const heartbeats = new Map([['n1', { at: NOW - age * SECOND, periodMs: PERIOD }]]);
  const { state } = decideLiveness({ nodes: [aNode('n1')], heartbeats, restarted: false, periodMs: PERIOD, now: NOW });
  expect(state.nextAt - NOW).toBe(seconds * SECOND);
});

/**
 * Follows the checks of 100 nodes that call every 40 s, at the given seconds of that cycle, until the first verdict. Those
 * for which `isCut` holds are not heard after NOW.
 */
function firstVerdict(phases, isCut) {
  const periodMs = 20 * SECOND;
  const nodes = phases.map((_, at) => aNode(`n${at}`));
  const lastCall = (phase, by) => by - ((by - NOW + (40 - phase) * SECOND) % (2 * periodMs));
  for (let state = { nextAt: NOW, graceUntil: 0, silence: 'few' }; ; ) {
    const now = state.nextAt;
    const heartbeats = new Map(
      phases.map((phase, at) => [`n${at}`, { at: lastCall(phase, isCut(at) ? NOW : now), periodMs }]),
    );
    const decision = decideLiveness({ nodes, heartbeats, state, restarted: false, periodMs, now });
    const [[id, status] = []] = decision.statuses;
    if (status) return { state: status.state, silentSeconds: (now - heartbeats.get(id).at) / SECOND };
    state = decision.state;
  }
}

const phasesOf = (phaseOf) => Array.from({ length: 100 }, (_, at) => phaseOf(at));
const SPREAD = phasesOf((at) => at * 0.4);

test.each([
  ['spread evenly', SPREAD],
  ['in two bunches', phasesOf((at) => (at % 5 < 3 ? 1 : 21) + at / 100)],
  ['all at once', phasesOf((at) => 1 + at / 100)],
])('nodes that skip, %s, get a grace exactly when most are cut off', (_, phases) => {
  for (const cut of [1, 34, 50, 51, 66, 100]) {
    for (const stride of [1, 37, 99]) {
      const { state, silentSeconds } = firstVerdict(phases, (at) => (at * stride) % 100 < cut);
      expect(state, `${cut} cut off`).toBe(cut > 50 ? 'unknown' : 'down');
      if (cut <= 50) expect(silentSeconds).toBeLessThanOrEqual(82);
    }
  }
});

test('a lone failure among nodes that skip at all times waits only a moment', () => {
  expect(firstVerdict(SPREAD, (at) => at === 7).silentSeconds).toBeLessThanOrEqual(63);
});
