import { expect, test } from 'vitest';
import { Unreachable } from '../../cli/client/cluster.ts';
import { follow } from '../../cli/moves/follow.ts';
import type { TaskMove } from '../../core/protocol/moves.ts';
import { VirtualClock } from '../support/virtual-clock.ts';

const WAITING: TaskMove = {
  TaskID: 't',
  Task: 'web.1',
  From: 'n1',
  State: 'waiting',
  Detail: 'waits',
  LocalVolumes: [],
};
const BLOCKED: TaskMove = {
  ...WAITING,
  State: 'blocked',
  Detail: 'is stuck',
  Blocker: { Kind: 'image', Severity: 'error', Cause: 'No \x1b[2Jimage.', Fix: 'Push it.' },
};

/** The last answer is repeated. */
async function followed(...answers: (TaskMove[] | Error)[]) {
  const clock = new VirtualClock();
  const chunks: string[] = [];
  const out = { write: (chunk: string) => chunks.push(chunk) > 0 } as NodeJS.WriteStream;
  const read = async () => {
    const answer = answers.length > 1 ? answers.shift() : answers[0];
    if (answer instanceof Error) throw answer;
    return { Moves: answer };
  };
  const isOver = ({ Moves }) => Moves.length === 0;
  const last = follow({ first: { Moves: [WAITING] }, read, isOver, out, timeoutMs: 10_000 }, clock);
  await clock.advance(11_000);
  return { last: await last, text: chunks.join('') };
}

test('prints each change and blocker once, through an outage', async () => {
  const { text } = await followed([WAITING], [BLOCKED], new Unreachable('down'), [BLOCKED], []);
  expect(text).toBe('web.1: n1, waits\nweb.1: n1, is stuck\nweb.1: No image.\n  Push it.\nweb.1: n1, done\n');
});

test('returns what is left when the time is up', async () => {
  expect((await followed([BLOCKED])).last).toEqual({ Moves: [BLOCKED] });
});
