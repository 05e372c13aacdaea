import { describe, expect, test } from 'vitest';
import { decideSlot } from '../../../functions/services/orchestrator/decide-slot.ts';
import { aNode, aTask, byId, LOST, NOW, SECOND } from '../../support/records.ts';

/**
 * Takes a slot's steps until it can only wait, and gives its tasks, oldest first, as `revision desired/observed`. The
 * service is at revision v2. Nothing is placed, so a new task stays pending.
 */
function settle(
  given,
  { node = {}, spec = {}, update = {}, rollout = {}, policy, labels = {}, slot = 1, history = 5 } = {},
) {
  const revisions = Object.fromEntries(
    ['v1', 'v2'].map((name) => [
      name,
      {
        revision: name,
        shape: name,
        placement: '',
        serviceId: 'service',
        serviceLabels: labels,
        ports: [],
        template: { RestartPolicy: policy },
      },
    ]),
  );
  let ids = 0;
  let tasks = given.map((each, at) => {
    const [description, fields] = [each].flat();
    return aTask(description, { id: `given${at}`, serial: at + 1, slot, ...fields });
  });
  const view = {
    spec: {
      mode: 'replicated',
      run: 1,
      revision: 'v2',
      slots: [1],
      ...spec,
      update: { startFirst: false, delayMs: 0, monitorMs: 5 * SECOND, paused: false, ...update },
    },
    rollout: { permits: [], failures: [], ...rollout },
    current: revisions.v2,
    revisionOf: ({ revision }) => revisions[revision],
    nodes: byId(node ? [aNode('n1', node)] : []),
    taskHistory: history,
    now: NOW,
    newTaskId: () => `new${ids++}`,
    slot,
  };
  for (let steps = 0; steps < 20; steps++) {
    const step = decideSlot({ ...view, tasks });
    if (!step || 'wakeAt' in step) {
      const outcome = tasks.map(({ revision, desired, status }) => `${revision} ${desired}/${status.state}`);
      return step ? [...outcome, `wait ${(step.wakeAt - NOW) / SECOND} s`] : outcome;
    }
    const touched = 'delete' in step ? [step.delete] : step.put;
    const others = tasks.filter(({ id }) => !touched.some((task) => task.id === id));
    tasks = [...others, ...(step.put ?? [])].sort((a, b) => a.serial - b.serial);
  }
  throw new Error('the slot never settles');
}

const specify = (topic, cases) =>
  describe(topic, () => {
    test.each(cases)('%s', (_, given, circumstances, expected) =>
      expect(settle(given, circumstances)).toEqual(expected),
    );
  });

const RUNNING = 'v2 running/running';
const FAILED = 'v2 running/failed';
const OLD = 'v1 running/running';
const PERMIT = { rollout: { permits: [1] } };
const START_FIRST = { ...PERMIT, update: { startFirst: true } };
const GLOBAL = { spec: { mode: 'global', slots: [] }, slot: 'n1' };
const JOB = { spec: { mode: 'replicated-job' }, policy: { Condition: 'on-failure', Delay: 0 } };

specify('scaling', [
  ['an empty slot gets a task', [], {}, ['v2 running/pending']],
  ['a running task is left alone', [RUNNING], {}, [RUNNING]],
  ['a slot that is scaled away has its task removed', [RUNNING], { spec: { slots: [] } }, ['v2 remove/running']],
  ['a removed task is deleted once it has stopped', ['v2 remove/shutdown'], { spec: { slots: [] } }, []],
  [
    'a slot that comes back waits for its old task',
    ['v2 remove/running'],
    {},
    ['v2 remove/running', 'v2 ready/pending'],
  ],
]);

specify('restarts', [
  ['a failed task is replaced after the delay', [FAILED], {}, ['v2 shutdown/failed', 'v2 ready/pending', 'wait 5 s']],
  ['with no delay, at once', [FAILED], { policy: { Delay: 0 } }, ['v2 shutdown/failed', 'v2 running/pending']],
  ['condition none leaves the slot empty', [FAILED], { policy: { Condition: 'none' } }, ['v2 shutdown/failed']],
  [
    'on-failure does not follow an exit of 0',
    ['v2 running/complete'],
    { policy: { Condition: 'on-failure' } },
    ['v2 shutdown/complete'],
  ],
  [
    'the last attempt has no successor',
    [[FAILED, { restarts: { count: 2, streak: 0 } }]],
    { policy: { MaxAttempts: 2 } },
    ['v2 shutdown/failed'],
  ],
  [
    'a task that fails while it waits sits out its delay',
    [['v2 ready/rejected', { startAt: NOW + 3 * SECOND }]],
    {},
    ['v2 ready/rejected', 'wait 3 s'],
  ],
  [
    'the successor is of the present revision',
    ['v1 running/failed'],
    { policy: { Delay: 0 } },
    ['v1 shutdown/failed', 'v2 running/pending'],
  ],
  [
    'history past the limit goes, oldest first',
    ['v1 shutdown/failed', 'v2 shutdown/failed', RUNNING],
    { history: 2, policy: { MaxAttempts: 9 } },
    ['v2 shutdown/failed', RUNNING],
  ],
]);

specify('nodes', [
  [
    'a drained task stops before its successor starts',
    [RUNNING],
    { node: { Availability: 'drain' } },
    ['v2 shutdown/running', 'v2 ready/pending'],
  ],
  ['a paused node keeps its task', [RUNNING], { node: { Availability: 'pause' } }, [RUNNING]],
  ['a node that is down but not lost keeps its task', [RUNNING], { node: { state: 'down' } }, [RUNNING]],
  [
    'nothing waits for the task of a lost node',
    [RUNNING],
    { node: LOST, policy: { Delay: 0 } },
    ['v2 shutdown/running', 'v2 running/pending'],
  ],
  [
    'on-disconnect=keep waits for a lost node',
    [RUNNING],
    { node: LOST, labels: { 'starling.on-disconnect': 'keep' } },
    [RUNNING],
  ],
]);

specify('updates', [
  ['an outdated task waits for a permit', [OLD], {}, [OLD]],
  ['with one, its replacement prepares beside it', [OLD], PERMIT, [OLD, 'v2 ready/pending']],
  [
    'stop-first stops it once that is ready',
    [OLD, 'v2 ready/ready'],
    PERMIT,
    ['v1 shutdown/running', 'v2 ready/ready'],
  ],
  [
    'and starts the new one once it has stopped',
    ['v1 shutdown/shutdown', 'v2 ready/ready'],
    PERMIT,
    ['v1 shutdown/shutdown', 'v2 running/ready'],
  ],
  ['start-first starts the new one beside it', [OLD, 'v2 ready/ready'], START_FIRST, [OLD, 'v2 running/ready']],
  ['and stops the old one once that runs', [OLD, RUNNING], START_FIRST, ['v1 shutdown/running', RUNNING]],
  [
    'a replacement that needs its room stops it first',
    [OLD, ['v2 ready/ready', { handover: 'forced' }]],
    START_FIRST,
    ['v1 shutdown/running', 'v2 ready/ready'],
  ],
  ['a prepared replacement with no permit stops nothing', [OLD, 'v2 ready/ready'], {}, [OLD, 'v2 ready/ready']],
  [
    'a failed replacement leaves the old task, and is tried again later',
    [OLD, ['v2 ready/rejected', { endedAt: NOW }]],
    { rollout: { failures: [{ slot: 1 }] } },
    [OLD, 'v2 shutdown/rejected', 'wait 5 s'],
  ],
  [
    'but not while the update is paused',
    [OLD, ['v2 shutdown/rejected', { endedAt: 0 }]],
    { rollout: { failures: [{ slot: 1 }] }, update: { paused: true } },
    [OLD, 'v2 shutdown/rejected'],
  ],
]);

specify('global services', [
  ['each node gets a task', [], GLOBAL, ['v2 running/pending']],
  ['a paused node gets none', [], { ...GLOBAL, node: { Availability: 'pause' } }, []],
  [
    'a drained node loses its task, with no successor',
    [RUNNING],
    { ...GLOBAL, node: { Availability: 'drain' } },
    ['v2 shutdown/running'],
  ],
  [
    'a task that its paused node rejects waits there for its restart',
    ['v2 running/rejected'],
    { ...GLOBAL, node: { Availability: 'pause' } },
    ['v2 running/rejected'],
  ],
  [
    'one that an enforcer rejects is told to stop',
    [['v2 running/rejected', { evicted: true }]],
    { ...GLOBAL, node: { Availability: 'pause' } },
    ['v2 shutdown/rejected'],
  ],
  ["a removed node's ended task is deleted", ['v2 running/orphaned'], { ...GLOBAL, node: null }, []],
]);

specify('jobs', [
  ['a task is told to complete', [], JOB, ['v2 complete/pending']],
  ['a completed task is not run again', [['v2 complete/complete', { iteration: 1 }]], JOB, ['v2 complete/complete']],
  ['a failed one is', [['v2 complete/failed', { iteration: 1 }]], JOB, ['v2 shutdown/failed', 'v2 complete/pending']],
  [
    'a new run removes what is unfinished of the last',
    [['v1 complete/running', { iteration: 0 }]],
    JOB,
    ['v1 remove/running', 'v2 ready/pending'],
  ],
  [
    'and keeps what completed, whatever the history limit',
    [['v1 complete/complete', { iteration: 0 }]],
    { ...JOB, history: 1 },
    ['v1 complete/complete', 'v2 complete/pending'],
  ],
]);
