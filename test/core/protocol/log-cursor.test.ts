import { expect, test } from 'vitest';
import { LogCursor } from '../../../core/protocol/log-cursor.ts';

const line = (stream, second: number, text: string) => ({
  stream,
  time: `1970-01-01T00:00:${second}.000000000Z`,
  text,
});

test('overlapping reads give each line once, also where lines share a time or the streams cross', () => {
  const cursor = new LogCursor();
  const take = (...lines) => {
    const isNew = cursor.beginRead();
    return lines.filter(({ stream, time }) => isNew(stream, time)).map(({ text }) => text);
  };
  const first = [line('stdout', 10, 'a b'), line('stdout', 20, 'same')];
  expect([cursor.since, take(...first), cursor.since]).toEqual([0, ['a b', 'same'], 19]);
  const second = [line('stdout', 20, 'same'), line('stderr', 19, 'late'), line('stdout', 20, 'same')];
  expect(take(...second)).toEqual(['late', 'same']);
  expect(take(...second)).toEqual([]);
});
