interface Cursor<T> {
  source: AsyncIterator<T[]>;
  batch: T[];
  at: number;
  key: string;
}

const LONGEST_BATCH = 1000;

/**
 * Merges sources that are each in order, holding one batch of each. A source keeps its own order whatever its keys, and
 * its turn on a tie. What is ready is given before any wait for more.
 */
export async function* mergeInOrder<T>(sources: AsyncIterable<T[]>[], keyOf: (item: T) => string): AsyncGenerator<T[]> {
  /** The next to go is last. */
  const queue: Cursor<T>[] = [];
  const enqueue = (cursor: Cursor<T>): void => {
    let [low, high] = [0, queue.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((queue[middle]?.key ?? '') >= cursor.key) low = middle + 1;
      else high = middle;
    }
    queue.splice(low, 0, cursor);
  };
  const refill = async (source: AsyncIterator<T[]>): Promise<void> => {
    for (let next = await source.next(); !next.done; next = await source.next()) {
      const [first] = next.value;
      if (first !== undefined) return enqueue({ source, batch: next.value, at: 0, key: keyOf(first) });
    }
  };

  await Promise.all(sources.map((source) => refill(source[Symbol.asyncIterator]())));
  let ready: T[] = [];
  for (let cursor = queue.pop(); cursor; cursor = queue.pop()) {
    ready.push(cursor.batch[cursor.at++] as T);
    const next = cursor.batch[cursor.at];
    if (next === undefined || ready.length >= LONGEST_BATCH) {
      yield ready;
      ready = [];
    }
    if (next === undefined) await refill(cursor.source);
    else enqueue(Object.assign(cursor, { key: keyOf(next) }));
  }
}
