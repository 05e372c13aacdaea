import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import type { DocumentName } from '../../../agent/runtime/state-store.ts';
import { sharedAbort } from '../../../agent/runtime/waiting.ts';
import { Worker } from '../../../agent/worker/worker.ts';
import { isBefore } from '../../../core/engine/task-state.ts';
import type { AssignedTask, TaskStatus } from '../../../core/protocol/agent.ts';
import { sleep } from '../../../core/util/clock.ts';
import { FakeExecutor, MemoryStateStore } from '../../support/fake-executor.ts';
import { VirtualClock } from '../../support/virtual-clock.ts';
import { idOf, NODE_ID, recordingLog, SPEC, seededRandom, specOf, taskOf } from '../fixtures.ts';

const A = idOf('a');

class TestNode {
  readonly clock = new VirtualClock();
  readonly executor = new FakeExecutor(this.clock);
  readonly reports: (TaskStatus & { id: string; isUrgent: boolean })[] = [];
  disk = new MemoryStateStore();
  writeMs = 0;
  isDiskFull = false;
  private ending = sharedAbort();
  worker = this.newWorker();

  static async start() {
    const node = new TestNode();
    await node.worker.restore(NODE_ID);
    return node;
  }

  async assign(...tasks: AssignedTask[]) {
    this.worker.assign({ tasks, specs: [SPEC] });
    await this.clock.settle();
  }

  /** As after `kill -9`: the next worker finds only what had reached the disk. */
  async crash() {
    const survived = new MemoryStateStore();
    for (const [name, content] of this.disk.documents) survived.documents.set(name, content);
    void this.close();
    this.disk = survived;
    await this.clock.settle();
  }

  async restart() {
    this.worker = this.newWorker();
    await this.worker.restore(NODE_ID);
    await this.clock.settle();
  }

  close() {
    this.ending.abort();
    return this.worker.stop();
  }

  get last() {
    return this.reports.at(-1);
  }

  private newWorker() {
    const { clock, disk, executor } = this;
    const write = async (name: DocumentName, content: string) => {
      if (this.isDiskFull) throw new Error('no space left on device');
      if (this.writeMs > 0) await sleep(clock, this.writeMs);
      await disk.write(name, content);
    };
    this.ending = sharedAbort();
    const scope = { clock, random: seededRandom(), log: recordingLog(), signal: this.ending.signal };
    return new Worker(scope, {
      executor,
      dependencies: () => [],
      store: { read: (name) => disk.read(name), write },
      listener: { report: (id, status, isUrgent) => this.reports.push({ ...status, id, isUrgent }), forget: () => {} },
    });
  }
}

describe('a task', () => {
  test("passes through Swarm's states, and only those acted on are urgent", async () => {
    const node = await TestNode.start();
    await node.assign(taskOf('a', { desiredState: 'complete' }));
    node.executor.exit(A, 0);
    await node.clock.settle();
    expect(node.reports.map(({ state, message, isUrgent }) => `${state}/${message}${isUrgent ? '!' : ''}`)).toEqual([
      'accepted/accepted',
      'preparing/preparing',
      'ready/prepared',
      'starting/starting',
      'running/started!',
      'complete/finished!',
    ]);
  });

  test('is held at ready until it is wanted running, and its desired state never falls', async () => {
    const node = await TestNode.start();
    await node.assign(taskOf('a', { desiredState: 'ready' }));
    expect(node.last).toMatchObject({ state: 'ready', isUrgent: true });
    expect(node.executor.containers()).toMatchObject([{ state: 'created', name: `web.1.${A}` }]);
    node.worker.update({ tasks: [taskOf('a'), taskOf('a', { desiredState: 'ready' })], specs: [SPEC], removed: [] });
    await node.clock.settle();
    expect(node.last?.state).toBe('running');
  });

  test.each([
    [{ pullError: 'denied' }, { state: 'rejected', message: 'preparing', error: 'No such image: web:1: denied' }],
    [
      { unhealthy: true },
      { state: 'failed', message: 'starting', error: expect.stringMatching(/unhealthy container$/) },
    ],
    [{ exitCode: 2 }, { state: 'failed', message: 'started', error: 'task: non-zero exit (2)' }],
  ])('that meets %j keeps its last message', async (behaviour, status) => {
    const node = await TestNode.start();
    node.executor.setImage('web:1', behaviour);
    await node.assign(taskOf('a'));
    expect(node.last).toMatchObject(status);
  });

  test('is rejected for an unknown runtime or a missing spec', async () => {
    const node = await TestNode.start();
    node.worker.assign({ tasks: [taskOf('a'), taskOf('b', { revision: 'r2' })], specs: [specOf({ Runtime: 'wasm' })] });
    await node.clock.settle();
    expect(node.reports.filter(({ state }) => state === 'rejected').map(({ error }) => error)).toEqual([
      expect.stringContaining('cannot read the task or its spec'),
      'unsupported runtime type: "wasm"',
    ]);
  });

  test('says once why it waits, and goes on when the trouble has passed', async () => {
    const node = await TestNode.start();
    node.executor.isReachable = false;
    await node.assign(taskOf('a'));
    await node.clock.advance(5_500);
    expect(node.reports.filter(({ error }) => error)).toMatchObject([
      { state: 'preparing', error: 'cannot reach Docker' },
    ]);
    node.executor.isReachable = true;
    await node.clock.advance(500);
    expect(node.last).toMatchObject({ state: 'running', error: undefined });
  });

  test.each([{ pullMs: 60_000 }, { healthMs: 60_000 }])('is shut down without waiting for %j', async (behaviour) => {
    const node = await TestNode.start();
    node.executor.setImage('web:1', behaviour);
    await node.assign(taskOf('a'));
    await node.assign(taskOf('a', { desiredState: 'shutdown' }));
    expect(node.last?.state).toBe('shutdown');
    await node.clock.advance(120_000);
    expect(node.executor.running()).toEqual([]);
  });

  test('is not called shut down while its container may still run', async () => {
    const node = await TestNode.start();
    node.executor.setImage('web:1', { stopMs: 3_000 });
    await node.assign(taskOf('a'));
    node.executor.isReachable = false;
    await node.assign(taskOf('a', { desiredState: 'remove' }));
    node.executor.isReachable = true;
    await node.clock.advance(3_999);
    expect(node.last?.state).toBe('running');
    await node.clock.advance(1);
    expect(node.last?.state).toBe('shutdown');
  });

  test('that is first seen finished is neither run nor reported', async () => {
    const node = await TestNode.start();
    await node.assign(taskOf('a', { state: 'failed' }));
    node.worker.reportAll();
    expect([node.executor.containers(), node.reports]).toEqual([[], []]);
  });

  test('that the control plane has rejected is stopped, whatever its desired state', async () => {
    const node = await TestNode.start();
    await node.assign(taskOf('a'));
    await node.assign(taskOf('a', { state: 'rejected' }));
    expect(node.executor.containers()).toMatchObject([{ state: 'exited' }]);
  });

  test('that leaves the set gets its grace and is removed, with no late status and no second run', async () => {
    const node = await TestNode.start();
    node.executor.setImage('web:1', { stopMs: 3_000 });
    await node.assign(taskOf('a'));
    await node.assign();
    expect(node.executor.running()).toHaveLength(1);
    await node.clock.advance(3_000);
    expect([node.executor.containers(), node.last?.state]).toEqual([[], 'running']);
    await node.assign(taskOf('a'));
    expect([node.executor.starts, node.last?.state]).toEqual([[A], 'rejected']);
  });

  test('does not start until that can be recorded', async () => {
    const node = await TestNode.start();
    node.isDiskFull = true;
    await node.assign(taskOf('a'));
    expect(node.last).toMatchObject({ state: 'starting', error: expect.stringContaining('no space left') });
    expect(node.executor.starts).toEqual([]);
    node.isDiskFull = false;
    await node.clock.advance(1_000);
    expect(node.last?.state).toBe('running');
  });
});

describe('the next worker', () => {
  test('after a clean close finds the containers running, and no timer left', async () => {
    const node = await TestNode.start();
    await node.assign(taskOf('a'), taskOf('b'));
    await node.close();
    expect([node.executor.running().length, node.clock.pendingTimers]).toEqual([2, 0]);
    node.executor.exit(A, 9);
    node.reports.length = 0;
    await node.restart();
    node.worker.reportAll();
    expect(node.reports.slice(-2)).toMatchObject([{ error: 'task: non-zero exit (9)' }, { state: 'running' }]);
    expect(node.executor.starts).toHaveLength(2);
  });

  test('keeps the records when it is closed before it has read them', async () => {
    const node = await TestNode.start();
    await node.assign(taskOf('a'));
    await node.close();
    const saved = node.disk.documents.get('tasks');
    for (let turns = 0; turns < 8; turns++) {
      const restarting = node.restart();
      for (let turn = 0; turn < turns; turn++) await Promise.resolve();
      await Promise.all([node.close(), restarting]);
      expect(JSON.parse(node.disk.documents.get('tasks') ?? '')).toEqual(JSON.parse(saved ?? ''));
    }
  });

  test('finishes an interrupted removal without being told', async () => {
    const node = await TestNode.start();
    node.executor.setImage('web:1', { stopMs: 3_000 });
    await node.assign(taskOf('a'));
    await node.assign();
    await node.crash();
    await node.restart();
    await node.clock.advance(3_000);
    expect(node.executor.containers()).toEqual([]);
  });

  test('touches nothing while its records are damaged, and then adopts what is assigned', async () => {
    const node = await TestNode.start();
    await node.assign(taskOf('a'), taskOf('b'));
    await node.crash();
    node.disk.documents.set('tasks', '{"specs":[');
    await node.restart();
    expect(node.executor.running()).toHaveLength(2);
    await node.assign(taskOf('a', { state: 'running' }));
    expect(node.executor.containers()).toMatchObject([{ task: { id: A }, state: 'running' }]);
    expect(node.executor.starts).toHaveLength(2);
  });

  test('runs no task twice and leaks no container, whenever the last one was killed', async () => {
    const life = fc.record({ lastsMs: fc.nat(120), isPruned: fc.boolean() });
    const property = fc.asyncProperty(fc.array(life, { maxLength: 4 }), fc.nat(40), async (lives, writeMs) => {
      const node = await TestNode.start();
      node.writeMs = writeMs;
      node.executor.setImage('web:1', { pullMs: 10, healthMs: 10, exitCode: 0, runMs: 30 });
      for (const { lastsMs, isPruned } of lives) {
        const since = node.reports.length;
        await node.assign(taskOf('a'));
        await node.clock.advance(lastsMs);
        const states = node.reports.slice(since).map(({ state }) => state);
        expect(states.filter((state, index) => isBefore(state, states[index - 1] ?? 'new'))).toEqual([]);
        await node.crash();
        if (isPruned) node.executor.destroy(A);
        await node.restart();
      }
      await node.assign();
      await node.clock.advance(1_000);
      expect(node.executor.starts.length).toBeLessThanOrEqual(1);
      expect(node.executor.containers()).toEqual([]);
    });
    await fc.assert(property, { seed: 1, numRuns: 200 });
  });
});
