import { expect, test } from 'vitest';
import { decideRollout } from '../../../functions/services/orchestrator/rollout.ts';
import { NOW, SECOND } from '../../support/records.ts';

const UPDATING = { state: 'updating', startedAt: 0, slots: 4 };
const failed = (...slots) => slots.map((slot) => ({ slot, taskId: `task${slot}`, at: 0 }));

/** A service that goes from revision v1 to v2, with one group. Gives the update's state and the slots given a permit. */
function decide({
  config = {},
  status,
  previous = { spec: {}, revision: 'v1' },
  obstacle,
  run = 1,
  outdated = [],
  disrupted = [],
  ...rollout
}) {
  const UpdateConfig = { Parallelism: 1, FailureAction: 'pause', ...config };
  const service = { spec: { UpdateConfig }, revision: 'v2', previous, run: 1, updateStatus: status };
  const group = { status: { run, outdated, disrupted }, rollout: { permits: [], failures: [], ...rollout } };
  const { service: after, granted, wakeAt } = decideRollout(service, [group], NOW, obstacle);
  const wait = wakeAt === undefined ? [] : [`wait ${(wakeAt - NOW) / SECOND} s`];
  return [`${after.revision} ${after.updateStatus?.state ?? 'no status'}`, ...granted, ...wait];
}

test.each([
  ['with nothing outdated there is no update', {}, ['v2 no status']],
  ['nothing is decided until every group has seen this run', { outdated: [1], run: 0 }, ['v2 no status']],
  ['the first outdated slot starts it', { outdated: [1, 2] }, ['v2 updating', 1]],
  [
    'as many slots as the parallelism go at once',
    { outdated: [1, 2, 3], config: { Parallelism: 2 } },
    ['v2 updating', 1, 2],
  ],
  ['a parallelism of 0 is all of them', { outdated: [1, 2, 3], config: { Parallelism: 0 } }, ['v2 updating', 1, 2, 3]],
  ['permits that are out count', { outdated: [2], permits: [1] }, ['v2 updating']],
  ['a slot that serves nothing goes first', { outdated: [1], disrupted: [3] }, ['v2 updating', 3]],
  [
    'the last replacement is watched for the monitor period',
    { status: UPDATING, settledAt: NOW - SECOND },
    ['v2 updating', 'wait 4 s'],
  ],
  ['and then it is complete', { status: UPDATING, settledAt: NOW - 5 * SECOND }, ['v2 completed']],
  [
    'a slot that it had to pass by starts it again',
    { status: { state: 'completed', completedAt: 1 }, outdated: [1] },
    ['v2 updating', 1],
  ],
  ['a failure pauses it', { status: UPDATING, outdated: [2], failures: failed(1) }, ['v2 paused']],
  ['a paused update gives no permit', { status: { state: 'paused' }, outdated: [2] }, ['v2 paused']],
  [
    'continue goes on',
    { status: UPDATING, outdated: [2], failures: failed(1), config: { FailureAction: 'continue' } },
    ['v2 updating', 2],
  ],
  [
    'failures up to the ratio are borne',
    { status: UPDATING, outdated: [3], failures: failed(1, 2), config: { MaxFailureRatio: 0.5 } },
    ['v2 updating', 3],
  ],
  [
    'and past it are not',
    { status: UPDATING, failures: failed(1, 2, 3), config: { MaxFailureRatio: 0.5 } },
    ['v2 paused'],
  ],
  [
    'rollback returns to the previous revision',
    { status: UPDATING, failures: failed(1), config: { FailureAction: 'rollback' } },
    ['v1 rollback_started'],
  ],
  [
    'unless there is none',
    { status: UPDATING, failures: failed(1), config: { FailureAction: 'rollback' }, previous: null },
    ['v2 paused'],
  ],
  [
    'a rollback that fails pauses',
    { status: { ...UPDATING, state: 'rollback_started' }, failures: failed(1) },
    ['v2 rollback_paused'],
  ],
  ['one that does not completes', { status: { ...UPDATING, state: 'rollback_started' } }, ['v2 rollback_completed']],
])('%s', (_, given, expected) => expect(decide(given)).toEqual(expected));
