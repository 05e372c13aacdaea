import type { NodeDescription } from '../core/engine/node.ts';
import type { JoinReply, NodeReport } from '../core/protocol/agent.ts';
import { INSTALL_LABEL, VERSION_LABEL } from '../core/protocol/agent-labels.ts';
import { newNodeSecret } from '../core/protocol/credentials.ts';
import { requestFeature } from '../core/protocol/features.ts';
import { VERSION } from '../core/util/version.ts';
import { PinMismatch } from '../platform/pinned-tls.ts';
import { isTransientStatus } from '../platform/retry.ts';
import type { Module } from './contracts/module.ts';
import { ControlPlane, Refusal, type Transport } from './control-plane/client.ts';
import { Identity } from './control-plane/identity.ts';
import { NotAMember } from './control-plane/not-a-member.ts';
import { type ModulePorts, modulesOf } from './modules.ts';
import { insist, type Scope } from './runtime/scope.ts';
import { readDocument, type StateStore } from './runtime/state-store.ts';
import { Latch, sharedAbort } from './runtime/waiting.ts';

export interface AgentPorts extends Omit<Scope, 'signal'>, ModulePorts {
  transport: Transport;
  store: StateStore;
  /** The IP address at which other nodes reach this one. */
  address(): Promise<string>;
  installId?: string;
}

export class NodeRemoved extends NotAMember {}

/** One node: its identity and the life of its modules, over ports that do all of the I/O. */
export class Agent {
  readonly #ports: AgentPorts;
  readonly #closing = sharedAbort();
  readonly #sessionEnd = sharedAbort();
  readonly #scope: Scope;
  #modules: Module[] = [];
  #starting: Promise<unknown> = Promise.resolve();
  /** Resolves when the agent has nothing more to do, and says whether that is because the node was removed. */
  #running = Promise.resolve(false);
  #closure: Promise<void> | undefined;

  constructor(ports: AgentPorts) {
    const { clock, random, log } = ports;
    this.#ports = ports;
    this.#scope = { clock, random, log, signal: this.#closing.signal };
  }

  /**
   * Resolves with the node's ID once the tasks on disk are adopted. Only a node that has not joined yet needs the
   * token, and waits for the control plane.
   */
  start(joinToken?: string): Promise<string> {
    const starting = this.#start(joinToken);
    this.#starting = starting;
    return starting;
  }

  /** After `start`: resolves on `close`, and rejects with `NodeRemoved` once a removed node has cleaned up. */
  get stopped(): Promise<void> {
    return this.#running.then(async (wasRemoved) => {
      await this.close();
      if (wasRemoved)
        throw new NodeRemoved('This node was removed from the cluster, and its containers have been removed.');
    });
  }

  /** Leaves containers running, for the next agent to adopt. */
  close(): Promise<void> {
    this.#closure ??= this.#close();
    return this.#closure;
  }

  async #close(): Promise<void> {
    const reason = new Error('the agent was closed');
    this.#closing.abort(reason);
    this.#sessionEnd.abort(reason);
    await Promise.allSettled([this.#starting, this.#running]);
    for (const module of this.#modules.toReversed()) await module.stop?.();
  }

  async #start(joinToken: string | undefined): Promise<string> {
    const { store, random, transport } = this.#ports;
    const identity = (await readDocument(store, 'identity', Identity)) ?? { secret: newNodeSecret(random) };
    const sessionScope = { ...this.#scope, signal: this.#sessionEnd.signal };
    const controlPlane = new ControlPlane(sessionScope, transport, identity.secret);
    const sessionEnded = new Latch();
    sessionScope.signal.addEventListener('abort', sessionEnded.open);
    this.#closing.signal.throwIfAborted();
    this.#modules = modulesOf(
      {
        scope: this.#scope,
        sessionScope,
        store,
        controlPlane,
        modules: () => this.#modules,
        descriptionChanged: () => void this.#announce(),
        announce: () => this.#announce(),
        report: () => this.#report(),
        removed: () => this.#sessionEnd.abort(),
      },
      this.#ports,
    );

    identity.membership ??= await this.#join(controlPlane, identity, joinToken);
    this.#closing.signal.throwIfAborted();
    if (identity.isRemoved) this.#sessionEnd.abort();
    for (const module of this.#modules) await module.restore?.(identity.membership.nodeId);
    for (const module of this.#modules) module.start?.();
    this.#running = sessionEnded.opened.then(() => !this.#closing.signal.aborted && this.#clear(identity));
    // A failure is told through `stopped`, which a caller need not be watching yet.
    this.#running.catch(() => {});
    return identity.membership.nodeId;
  }

  async #join(controlPlane: ControlPlane, identity: Identity, joinToken: string | undefined): Promise<JoinReply> {
    if (joinToken === undefined) {
      throw new NotAMember('This node has not joined a cluster. Give --join-token; `starling join-command` prints it.');
    }
    // The secret is saved first, so that a join whose reply is lost is repeated as the same node.
    await this.#save(identity);
    const join = async (): Promise<JoinReply> => controlPlane.join(joinToken, await this.#report());
    const shouldRetry = (error: Error): boolean =>
      error instanceof Refusal ? isTransientStatus(error.status) : !(error instanceof PinMismatch);
    const membership = await insist(this.#scope, 'join the cluster', join, { shouldRetry }).catch((error) => {
      if (!(error instanceof Refusal)) throw error;
      throw new NotAMember(`The server refused the join: ${error.message}. Check --server and --join-token.`);
    });
    await this.#save({ ...identity, membership });
    this.#ports.log.info({ node: membership.nodeId }, 'joined the cluster');
    return membership;
  }

  /** False if the agent was closed first. */
  async #clear(identity: Identity): Promise<boolean> {
    const { log, signal } = this.#scope;
    log.warn({}, 'this node is no longer in the cluster; removing its containers');
    await this.#save({ ...identity, isRemoved: true }).catch((err) => log.error({ err }, 'cannot record the removal'));
    for (const module of this.#modules.toReversed()) await module.clear?.();
    return !signal.aborted;
  }

  async #announce(): Promise<void> {
    await Promise.all(this.#modules.map((module) => module.onDescriptionChange?.()));
  }

  async #report(): Promise<NodeReport> {
    const parts: Partial<NodeDescription>[] = [];
    for (const module of this.#modules) if (module.describe) parts.push(await module.describe(this.#closing.signal));
    const Features = this.#modules.flatMap(({ features = [], requests = {} }) => [
      ...features,
      ...Object.keys(requests).map(requestFeature),
    ]);
    const whole: NodeDescription = Object.assign({}, ...parts);
    const { installId } = this.#ports;
    const labels = { [VERSION_LABEL]: VERSION, ...(installId && { [INSTALL_LABEL]: installId }) };
    const description = {
      ...whole,
      Agent: { Version: VERSION, Features: Features.sort() },
      Engine: { ...whole.Engine, Labels: { ...whole.Engine.Labels, ...labels } },
    };
    return { description, address: await this.#ports.address() };
  }

  #save(identity: Identity): Promise<void> {
    return this.#ports.store.write('identity', JSON.stringify(identity));
  }
}
