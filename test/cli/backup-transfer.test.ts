import { expect, test } from 'vitest';
import { newKeys } from '../../cli/backup/archive.ts';
import { takeSnapshot } from '../../cli/backup/transfer.ts';
import { Refusal } from '../../cli/client/cluster.ts';
import { seededRandom } from '../support/sim/random.ts';

const keys = newKeys('correct horse', seededRandom(1));
const valueIds = ['a', 'b', 'c'];
const instant = {
  now: () => 0,
  after(_ms, done) {
    setImmediate(done);
    return () => {};
  },
};

/** Every call that fails has had its minute of retries. */
function backUp(failsAt: (call: number) => boolean) {
  const failed: string[] = [];
  let calls = 0;
  const post = async (path, { id }) => {
    if (!failsAt(calls++)) return path.endsWith('/value') ? { id, sealed: '' } : { items: [], valueIds };
    failed.push(path.split('/').at(-1));
    throw new Refusal(502, 'away');
  };
  return { failed, snapshot: takeSnapshot(post, keys, instant) };
}

test('a server that goes away is not waited for once for each secret', async () => {
  const { failed, snapshot } = backUp((call) => call > 0);
  await expect(snapshot).rejects.toThrow('away');
  expect(failed).toEqual(['value', 'page', 'end']);
});

test('the values after one that failed are fetched with the next reading', async () => {
  const { values } = await backUp((call) => call === 1).snapshot;
  expect(values.map(({ id }) => id)).toEqual(valueIds);
});
