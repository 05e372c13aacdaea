import { isDeepStrictEqual } from 'node:util';
import { NODE_REMOVED, type NodeReport } from '../../core/protocol/agent.ts';
import { sleep } from '../../core/util/clock.ts';
import { messageOf } from '../../core/util/log.ts';
import type { Module, NodeContext } from '../contracts/module.ts';
import { Refusal } from '../control-plane/client.ts';
import type { ReceivedAssignments } from '../control-plane/tolerant.ts';
import { Reconciler } from '../runtime/reconciler.ts';
import { logFailure, type Scope } from '../runtime/scope.ts';
import { Timeout } from '../runtime/waiting.ts';
import type { Worker } from '../worker/worker.ts';
import { AssignmentFeed } from './assignment-feed.ts';
import { Mailbox, type OpenReceiver } from './mailbox.ts';
import { Pace } from './pace.ts';

const DESCRIBE_EVERY_MS = 30_000;
/** Long enough for the engine to be restarted or upgraded. */
const ENGINE_PATIENCE_MS = 60_000;

const UNKNOWN_NODE = 'sign in as this node (check --server; to join another cluster, use an empty --data-dir)';

export interface SessionPorts extends Pick<NodeContext, 'controlPlane' | 'modules' | 'report' | 'removed'> {
  openReceiver: OpenReceiver;
  worker: Pick<Worker, 'assign' | 'update' | 'reportAll'>;
}

/**
 * The node's side of its conversation with the control plane. Each part retries by itself, so trouble with the queue
 * or the engine does not hold up a heartbeat. Only a node whose engine stays away falls silent, so that its tasks move.
 */
export class Session implements Module {
  readonly #scope: Scope;
  readonly #ports: SessionPorts;
  readonly #feed: AssignmentFeed;
  readonly #mailbox: Mailbox;
  readonly #describing: Reconciler;
  /** What the control plane was last told. */
  #described: NodeReport | 'trouble' | undefined;
  #engineAwaySince: number | undefined;
  #running: Promise<void> | undefined;

  constructor(scope: Scope, ports: SessionPorts) {
    const { controlPlane, openReceiver, worker } = ports;
    this.#scope = scope;
    this.#ports = ports;
    this.#feed = new AssignmentFeed(scope, worker, () => this.#fetchAssignments());
    this.#mailbox = new Mailbox(scope, controlPlane, openReceiver, (body) => {
      this.#feed.receive(body);
      for (const module of ports.modules()) module.receive?.(body);
    });
    this.#describing = new Reconciler(scope, 'describe the node', () => this.#describe());
  }

  start(): void {
    this.#running = this.#run();
  }

  async stop(): Promise<void> {
    await this.#running;
  }

  async onDescriptionChange(): Promise<void> {
    if (this.#running) await this.#describing.run();
  }

  /** Sends heartbeats until the scope ends, or until the control plane says that the node was removed. */
  async #run(): Promise<void> {
    const { controlPlane, modules } = this.#ports;
    const { log, signal } = this.#scope;
    const pace = new Pace(this.#scope);
    let isConnected = false;
    while (!signal.aborted) {
      if (this.#isEngineLost) {
        await this.#waitForEngine();
        isConnected = false;
        continue;
      }
      try {
        const before = this.#feed.position;
        const query = Object.assign({}, ...modules().map((module) => module.heartbeatQuery?.()));
        const body = Object.assign({}, ...modules().map((module) => module.heartbeatBody?.()));
        const reply = await controlPlane.heartbeat(pace.timeoutMs, query, body);
        if (isConnected) for (const module of modules()) module.onHeartbeat?.(reply);
        void (isConnected ? this.#feed.compare(reply, before) : this.#connect());
        isConnected = true;
        await pace.afterReply(reply, () => modules().some((module) => module.hasNews?.()));
      } catch (error) {
        const isShutOut = error instanceof Refusal && error.status === 401;
        if (isShutOut && error.code === NODE_REMOVED) return this.#ports.removed();
        if (!signal.aborted)
          logFailure(log, pace.failures, error, isShutOut ? UNKNOWN_NODE : 'reach the control plane');
        isConnected = false;
        await pace.afterFailure({ isTimeout: error instanceof Timeout });
      }
    }
  }

  get #isEngineLost(): boolean {
    return this.#engineAwaySince !== undefined && this.#scope.clock.now() - this.#engineAwaySince >= ENGINE_PATIENCE_MS;
  }

  async #waitForEngine(): Promise<void> {
    const { clock, log, signal } = this.#scope;
    log.warn({}, 'the engine has been away for a minute; this node is down until it is back');
    while (this.#isEngineLost && !signal.aborted) await sleep(clock, 1_000, signal);
  }

  async #fetchAssignments(): Promise<ReceivedAssignments> {
    const complete = await this.#ports.controlPlane.assignments();
    for (const module of this.#ports.modules()) module.onAssignments?.(complete);
    return complete;
  }

  /** The queue is opened before the set is fetched, so that no change falls between the two. */
  async #connect(): Promise<void> {
    this.#scope.log.info({}, 'connected to the control plane');
    this.#described = undefined;
    await this.#describing.run();
    await this.#mailbox.open();
    for (const module of this.#ports.modules()) module.resync?.();
    await this.#feed.resync();
    this.#ports.worker.reportAll();
  }

  async #describe(): Promise<void> {
    this.#engineAwaySince ??= this.#scope.clock.now();
    const { controlPlane } = this.#ports;
    const report = await this.#ports.report().catch(async (error) => {
      const tell = (): Promise<void> => controlPlane.engineTrouble(messageOf(error));
      if (!this.#scope.signal.aborted) await this.#tellOnce('trouble', tell);
      throw error;
    });
    this.#engineAwaySince = undefined;
    await this.#tellOnce(report, () => controlPlane.describe(report));
    this.#describing.runAfter(DESCRIBE_EVERY_MS);
  }

  async #tellOnce(news: NodeReport | 'trouble', tell: () => Promise<void>): Promise<void> {
    if (isDeepStrictEqual(news, this.#described)) return;
    // A call that fails may still have been acted on.
    this.#described = undefined;
    await tell();
    this.#described = news;
  }
}
