import { expect, test } from 'vitest';
import { judge } from '../../../cli/deploy/judge.ts';

const OURS = { ID: 'id', Run: 4, Fingerprint: 'ours' };
const NEXT_RUN = { Run: 5, Fingerprint: 'other' };
const update = (State) => ({ Update: { State, Message: `update ${State}` } });

const progress = (fields) => ({ ...OURS, State: 'converged', Wanted: 2, Started: 2, Ready: 2, ...fields });
const target = (name, fields) => ({ name, dependsOn: [], write: 'done', expected: OURS, ...fields });

test.each([
  ['converged', {}, {}, 'converged 2/2 ready'],
  ['in its monitor period', {}, { State: 'monitoring' }, 'converging 2/2 ready, checking that they last'],
  ['a job', {}, { IsJob: true, State: 'converging', Ready: 0 }, 'converging 0/2 completed'],
  ['paused, though its tasks have recovered', {}, update('paused'), 'failed update paused'],
  ['rolling back', {}, { ...NEXT_RUN, ...update('rollback_started') }, 'converging is rolling back'],
  ['rolled back, and healthy', {}, { ...NEXT_RUN, ...update('rollback_completed') }, 'failed was rolled back'],
  ['stuck in its rollback', {}, { ...NEXT_RUN, ...update('rollback_paused') }, 'failed failed, and so did'],
  ['rolled back before the deploy', { write: 'none' }, update('rollback_completed'), 'converged'],
  ['paused before the deploy', { write: 'pending' }, { State: 'failed', ...update('paused') }, 'due'],
  ['changed after the write', {}, NEXT_RUN, 'failed was changed'],
  ['changed before the write', { write: 'pending' }, NEXT_RUN, 'failed was changed'],
  ['changed before it was first seen', { expected: { ID: 'id', Run: 4 } }, { Run: 5 }, 'failed was changed'],
  ['written again with the same spec', {}, { Run: 5 }, 'converged'],
  ['a job that ran again before the write', { write: 'pending' }, { IsJob: true, Run: 5 }, 'failed was run'],
  ['removed', {}, undefined, 'failed was removed'],
  ['removed and made again', {}, { ID: 'other' }, 'failed was created'],
  ['yet to be made', { write: 'pending', expected: undefined }, undefined, 'due'],
  ['made by someone else', { write: 'pending', expected: undefined }, {}, 'failed was created'],
  ['refused', { write: 'pending', refusal: 'no' }, {}, 'failed was refused: no'],
])('a service that is %s', (_, fields, seen, verdict) => {
  const [{ State, Message }] = judge([target('web', fields)], new Map(seen && [['web', progress(seen)]]));
  expect(`${State} ${Message}`).toMatch(new RegExp(`^${verdict}`));
});

test.each([
  ['service_started', { State: 'converging', Started: 1 }, 'held'],
  ['service_started', { State: 'converging', Ready: 0 }, 'due'],
  ['service_started', { ...NEXT_RUN, ...update('rollback_started') }, 'held'],
  ['service_healthy', { State: 'monitoring' }, 'held'],
  ['service_healthy', {}, 'due'],
  ['service_completed_successfully', { State: 'converging' }, 'held'],
  ['service_completed_successfully', { State: 'failed' }, 'skipped'],
])('%s, through an unchanged service, on %j', (Condition, seen, state) => {
  const targets = [
    target('db', {}),
    target('api', { write: 'none', dependsOn: [{ Service: 'db', Condition }] }),
    target('web', { write: 'pending', dependsOn: [{ Service: 'api', Condition: 'service_started' }] }),
  ];
  const all = new Map(Object.entries({ db: progress(seen), api: progress({}), web: progress({}) }));
  expect(judge(targets, all).at(-1).State).toBe(state);
});
