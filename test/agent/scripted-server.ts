import { Agent } from '../../agent/agent.ts';
import type { Executor } from '../../agent/contracts/executor.ts';
import type { NodeContext } from '../../agent/contracts/module.ts';
import type { Call } from '../../agent/control-plane/client.ts';
import { Latch } from '../../agent/runtime/waiting.ts';
import { LONG_POLL_MS, type QueueReceiver } from '../../agent/session/mailbox.ts';
import { AGENT_API, type AssignedTask, type IncrementalAssignments, StatusReport } from '../../core/protocol/agent.ts';
import { sleep } from '../../core/util/clock.ts';
import { FakeExecutor, MemoryStateStore } from '../support/fake-executor.ts';
import { VirtualClock } from '../support/virtual-clock.ts';
import { idOf, NODE_ID, recordingLog, SPEC, seededRandom } from './fixtures.ts';

export const ACCESS = {
  url: 'https://queue.test/node.fifo',
  region: 'local',
  credentials: { accessKeyId: 'id', secretAccessKey: 'key', sessionToken: 'token' },
  validForMs: 900_000,
};

/** One agent, and a control plane that does what the test tells it to. */
export class ScriptedServer {
  readonly clock = new VirtualClock();
  readonly executor = new FakeExecutor(this.clock);
  readonly store = new MemoryStateStore();
  readonly log = recordingLog();
  readonly calls: (Call & { path: string; at: number })[] = [];
  readonly acknowledged: string[] = [];
  /** By path, or `*` for all. */
  readonly refusals = new Map<string, () => Response>();
  /** By path: how long a reply takes to arrive once it has been made. */
  readonly delays = new Map<string, number>();
  readonly position = { epoch: 1, version: 0 };
  tasks: AssignedTask[] = [];
  isQueueMissing = false;
  agent = this.newAgent();
  private readonly queue: string[] = [];
  private arrival = new Latch();

  /** An agent that has joined and connected, with the calls that took forgotten. */
  static async connected() {
    const server = new ScriptedServer();
    await server.agent.start('join-token');
    await server.clock.settle();
    server.calls.length = 0;
    return server;
  }

  newAgent(openExecutor = (node: NodeContext): Executor => this.executor.open(node)) {
    const { clock, store, log } = this;
    return new Agent({
      clock,
      openExecutor,
      store,
      log,
      random: seededRandom(this.calls.length + 1),
      address: async () => '10.0.0.7',
      transport: (path, call) => this.answer(path.slice(AGENT_API.length), call),
      openReceiver: () => this.receiver(),
    });
  }

  /** Changes the node's set, and gives the message that says so. */
  change(tasks: AssignedTask[], removed: string[] = []): IncrementalAssignments {
    const replaced = [...removed, ...tasks.map(({ id }) => id)];
    this.tasks = [...this.tasks.filter(({ id }) => !replaced.includes(id)), ...tasks];
    const appliesTo = this.position.version++;
    return { protocol: 1, kind: 'incremental', ...this.position, appliesTo, tasks, specs: [SPEC], removed };
  }

  async send(...messages: unknown[]) {
    this.queue.push(...messages.map((message) => (typeof message === 'string' ? message : JSON.stringify(message))));
    this.arrival.open();
    await this.clock.settle();
  }

  callsTo(path: string) {
    return this.calls.filter((call) => call.path === path);
  }

  /** The states in each report. */
  reports() {
    return this.callsTo('/statuses').map(({ body = '' }) =>
      StatusReport.parse(JSON.parse(body)).statuses.map(({ status }) => status.state),
    );
  }

  private async answer(path: string, call: Call) {
    this.calls.push({ ...call, path, at: this.clock.now() });
    const refusal = this.refusals.get(path) ?? this.refusals.get('*');
    const reply = refusal?.() ?? Response.json(this.replyTo(path));
    const delayMs = this.delays.get(path);
    if (delayMs !== undefined) await sleep(this.clock, delayMs, call.signal);
    return reply;
  }

  private replyTo(path: string) {
    const replies: Record<string, object> = {
      '/join': { nodeId: NODE_ID, clusterId: idOf('cluster') },
      '/heartbeat': { ...this.position, periodMs: 5_000 },
      '/queue': ACCESS,
      '/assignments': { protocol: 1, kind: 'complete', ...this.position, tasks: this.tasks, specs: [SPEC] },
      '/statuses': { refused: [] },
    };
    return replies[path] ?? {};
  }

  private receiver(): QueueReceiver {
    this.isQueueMissing = false;
    return {
      receive: async (signal) => {
        if (this.queue.length === 0) {
          this.arrival = new Latch();
          const cancel = this.clock.after(LONG_POLL_MS, this.arrival.open);
          signal.addEventListener('abort', this.arrival.open);
          await this.arrival.opened.finally(cancel);
        }
        if (this.isQueueMissing) throw new Error('the queue does not exist');
        return this.queue.splice(0).map((body) => ({ body, receipt: body }));
      },
      acknowledge: async (receipts) => {
        this.acknowledged.push(...receipts);
      },
    };
  }
}
