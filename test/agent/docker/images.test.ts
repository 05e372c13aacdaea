import { mkdir, mkdtemp, rm, symlink, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { PassThrough } from 'node:stream';
import { describe, expect, onTestFinished, test } from 'vitest';
import { findArchive, loadedNames } from '../../../agent/docker/images/archives.ts';
import { Collector } from '../../../agent/docker/images/collector.ts';
import type { Image, ImageStore } from '../../../agent/docker/images/engine-images.ts';
import { SharedFetches } from '../../../agent/docker/images/shared-fetches.ts';
import { Transfers } from '../../../agent/docker/images/transfers.ts';
import { EngineRefusal } from '../../../agent/engine/engine.ts';
import { FetchFailure, retryFetch } from '../../../agent/engine/fetch-failure.ts';
import { Latch } from '../../../agent/runtime/waiting.ts';
import { MemoryStateStore } from '../../support/fake-executor.ts';
import { VirtualClock } from '../../support/virtual-clock.ts';
import { recordingLog, seededRandom } from '../fixtures.ts';

const MINUTE = 60_000;
const never = new AbortController().signal;
const scopeOf = (clock = new VirtualClock(), signal = new AbortController().signal) => ({
  clock,
  signal,
  random: seededRandom(),
  log: recordingLog(),
});
const outcomeOf = (promise: Promise<unknown>) => {
  const outcome = { is: 'pending' };
  promise.then(
    () => Object.assign(outcome, { is: 'done' }),
    (error) => Object.assign(outcome, { is: error.message }),
  );
  return outcome;
};

/** A node's images. Each ID is one letter. */
class Shelf implements ImageStore {
  readonly images: Image[] = [];
  containers: string[] = [];
  isAway = false;

  tag(Id: string, name: string) {
    for (const image of this.images) image.RepoTags = image.RepoTags.filter((tag) => tag !== name);
    if (!this.ids.includes(Id)) this.images.push({ Id, RepoTags: [], RepoDigests: [] });
    this.images.find((image) => image.Id === Id)?.RepoTags.push(name);
  }
  get ids() {
    return this.images.map(({ Id }) => Id).join('');
  }
  async find(name: string) {
    return (await this.list()).find(({ Id, RepoTags }) => Id === name || RepoTags.includes(name));
  }
  async list() {
    if (this.isAway) throw new Error('the engine is away');
    return structuredClone(this.images);
  }
  async inUse() {
    return this.containers;
  }
  async remove(name: string) {
    if (this.ids.includes(name)) this.images.splice(this.ids.indexOf(name), 1);
  }
}

describe('the collector', () => {
  function setUp(image = true) {
    const [clock, shelf, store] = [new VirtualClock(), new Shelf(), new MemoryStateStore()];
    let life = new AbortController();
    const start = () =>
      new Collector(scopeOf(clock, life.signal), shelf, store, { image, image_delay: 3 * MINUTE, container: true });
    const node = {
      shelf,
      store,
      collector: start(),
      async pull(task: string, name: string, id: string, after = () => {}) {
        await node.collector.hold(task, name);
        await node.collector.tracking(name, async () => {
          shelf.tag(id, name);
          after();
          return [];
        });
      },
      release: (task: string) => node.collector.release((id) => id === task),
      async restart(known: string[]) {
        life.abort();
        life = new AbortController();
        node.collector = start();
        await node.collector.release((id) => !known.includes(id));
      },
      async after(minutes: number) {
        await clock.advance(minutes * MINUTE);
        return shelf.ids;
      },
    };
    return node;
  }

  test('removes an image when the delay has passed since its last task, and a new task starts it afresh', async () => {
    const node = setUp();
    await node.pull('t1', 'web:1', 'A');
    await node.pull('t2', 'web:1', 'A');
    await node.release('t1');
    expect(await node.after(10)).toBe('A');
    await node.release('t2');
    await node.after(2.9);
    await node.collector.hold('t3', 'web:1');
    expect(await node.after(1)).toBe('A');
    await node.release('t3');
    expect([await node.after(2.9), await node.after(0.1)]).toEqual(['A', '']);
  });

  test('keeps its counts and its timers across a restart, and drops the holds of forgotten tasks', async () => {
    const node = setUp();
    for (const id of 'ABC') await node.pull(id, `web:${id}`, id);
    await node.release('A');
    await node.after(2);
    await node.restart(['C']);
    expect([await node.after(1), await node.after(2), await node.after(60)]).toEqual(['BC', 'C', 'C']);
  });

  test('leaves what was there before, what someone has tagged since, and what a container uses', async () => {
    const node = setUp();
    node.shelf.tag('A', 'theirs:1');
    for (const id of 'ABCD') await node.pull(id, `web:${id}`, id);
    node.shelf.tag('B', 'keep:1');
    node.shelf.containers = ['C'];
    await node.collector.release(() => true);
    expect(await node.after(60)).toBe('ABC');
    node.shelf.containers = [];
    expect(await node.after(4)).toBe('AB');
  });

  test('removes the image that a moved tag leaves behind', async () => {
    const node = setUp();
    await node.pull('t1', 'web:1', 'A');
    await node.pull('t2', 'web:1', 'B');
    expect(await node.after(3)).toBe('B');
  });

  test('knows an image for its own though the engine went away as the pull ended', async () => {
    const node = setUp();
    await node.pull('t1', 'web:1', 'A', () => Object.assign(node.shelf, { isAway: true }));
    await node.release('t1');
    await node.after(1);
    node.shelf.isAway = false;
    expect(await node.after(4)).toBe('');
  });

  test('removes nothing with gc.image off, or once its list is damaged', async () => {
    const [off, damaged] = [setUp(false), setUp()];
    for (const node of [off, damaged]) {
      await node.pull('t1', 'web:1', 'A');
      await node.after(1);
      if (node === damaged) node.store.documents.set('images', '{"hol');
      await node.restart([]);
      expect(await node.after(60)).toBe('A');
    }
  });
});

describe('a transfer', () => {
  function begin(transfers: Transfers) {
    const stream = new PassThrough();
    const outcome = outcomeOf(transfers.follow(async () => stream, never));
    return { outcome, say: (line: object) => stream.write(`${JSON.stringify(line)}\n`) };
  }

  test.each(['Waiting', 'Pulling fs layer'])(
    'may take any time while it moves, or is "%s" behind one that does',
    async (status) => {
      const scope = scopeOf();
      const transfers = new Transfers(scope);
      const [moving, queued, stuck] = [begin(transfers), begin(transfers), begin(transfers)];
      queued.say({ id: 'b', status });
      stuck.say({ id: 'c', status });
      for (let minute = 0; minute < 20; minute++) {
        moving.say({ id: 'a', status: 'Downloading', progressDetail: { current: minute } });
        stuck.say({ id: 'c', status: 'Downloading', progressDetail: { current: 512 } });
        await scope.clock.advance(MINUTE);
      }
      const outcomes = () => [moving, queued, stuck].map(({ outcome }) => outcome.is);
      expect(outcomes()).toEqual(['pending', 'pending', 'no progress for 120 s']);
      await scope.clock.advance(4 * MINUTE);
      expect(outcomes()).toEqual(Array(3).fill('no progress for 120 s'));
    },
  );

  test.each([
    [401, 'denied'],
    [403, 'denied'],
    [500, 'passing'],
  ])("that the engine refuses with %i, in a registry's own words, is %s", async (status, kind) => {
    const refusal = new EngineRefusal(status, 'error from registry: Your token has expired.');
    await expect(new Transfers(scopeOf()).follow(() => Promise.reject(refusal), never)).rejects.toMatchObject({ kind });
  });

  test('is shared, and cancelled only when the last task that wants it has gone', async () => {
    const scope = scopeOf();
    const fetches = new SharedFetches(scope);
    const begun: AbortSignal[] = [];
    const tasks = [new AbortController(), new AbortController()];
    for (const [at, { signal }] of tasks.entries()) {
      const work = (ending: AbortSignal) => {
        begun.push(ending);
        return new Latch().opened;
      };
      outcomeOf(fetches.join('web', { taskId: `t${at}`, signal, isImpatient: false }, work));
    }
    for (const [at, task] of tasks.entries()) {
      task.abort();
      await scope.clock.settle();
      expect(begun.map(({ aborted }) => aborted)).toEqual([at === 1]);
    }
  });

  test.each([
    ['Get "https://r.test/v2/": dial tcp 192.0.2.1:443: connect: connection refused', 30],
    ['received unexpected HTTP status: 503 Service Unavailable', 30],
    ['toomanyrequests: You have reached your pull rate limit', 30],
    ['unexpected EOF', 30],
    ['manifest for r.test/web:2 not found: manifest unknown', 0],
    ['Head "https://r.test/v2/web/manifests/1": no basic auth credentials', 0],
    ['pull access denied for web, repository does not exist', 0],
    ['no matching manifest for linux/amd64 in the manifest list entries', 0],
  ])('that fails with "%s" is tried for %i s', async (message, seconds) => {
    const scope = scopeOf();
    const times: number[] = [];
    const attempt = async () => {
      times.push(scope.clock.now());
      throw new FetchFailure(message);
    };
    const outcome = outcomeOf(retryFetch(scope, never, attempt));
    await scope.clock.advance(MINUTE);
    expect([outcome.is, Math.max(...times) - times[0]]).toEqual([message, seconds * 1000]);
  });
});

test('an archive must be a file inside load_dir, wherever links lead', async () => {
  const root = await mkdtemp(join(tmpdir(), 'archives-'));
  onTestFinished(() => rm(root, { recursive: true }));
  const dir = join(root, 'in');
  await Promise.all([mkdir(join(dir, 'sub'), { recursive: true }), mkdir(join(root, 'in2'))]);
  await Promise.all(['in/..a.tar', 'in2/b.tar'].map((name) => writeFile(join(root, name), '')));
  const links = { 'in/latest.tar': '..a.tar', 'in/out.tar': '../in2/b.tar', 'in/door': '../in2', link: 'in' };
  await Promise.all(Object.entries(links).map(([name, target]) => symlink(target, join(root, name))));

  expect((await findArchive(join(root, 'link'), 'latest.tar')).path).toMatch(/\/in\/\.\.a\.tar$/);
  for (const name of ['out.tar', 'door/b.tar', '../in2/b.tar']) {
    await expect(findArchive(dir, name)).rejects.toThrow('it leads out of load_dir');
  }
  await expect(findArchive(dir, 'sub')).rejects.toThrow('cannot load sub: it is not a file');
  await expect(findArchive(dir, 'c.tar')).rejects.toThrow('cannot load c.tar: ENOENT');
  await expect(findArchive(undefined, 'a.tar')).rejects.toThrow('has no load_dir');
});

test('every image of an archive is accounted for', () => {
  expect(loadedNames('Loaded image: a:1\nLoaded image ID: sha256:ab\n')).toEqual(['a:1', 'sha256:ab']);
});
