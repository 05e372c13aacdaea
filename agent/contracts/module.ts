import type { Duplex } from 'node:stream';
import type { NodeDescription } from '../../core/engine/node.ts';
import type { HeartbeatReply, NodeReport } from '../../core/protocol/agent.ts';
import type { ControlPlane } from '../control-plane/client.ts';
import type { ReceivedAssignments } from '../control-plane/tolerant.ts';
import type { Scope } from '../runtime/scope.ts';
import type { StateStore } from '../runtime/state-store.ts';
import type { Dependency } from './dependency.ts';

/**
 * One part of the agent. It is made before the node has joined, and all of its work ends with the node's scope. Modules
 * are restored and started in the order of their list, and cleared and stopped in the reverse.
 */
export interface Module {
  /** Carries on from the data folder, once the node has joined. */
  restore?(nodeId: string): Promise<void>;
  /** After every module has been restored. It waits for nothing, since the control plane may be away. */
  start?(): void;
  /** Removes what the module made on the host, for a node that has left the cluster. */
  clear?(): Promise<void>;
  /** After the scope has ended, started or not: resolves once nothing more will be written. Tasks run on. */
  stop?(): Promise<void>;

  /** Its part of the node's description. */
  describe?(signal: AbortSignal): Promise<Partial<NodeDescription>>;
  onDescriptionChange?(): void | Promise<void>;
  /** What the control plane may count on, which an older agent could not do. */
  readonly features?: string[];
  /** By the kind of request. Each kind is advertised as a feature. */
  readonly requests?: Record<string, Handler>;
  /** By the kind of tunnel. Each kind is advertised as a feature. */
  readonly tunnels?: Record<string, TunnelHandler>;
  readonly dependencies?: Dependency[];

  /** Takes any message from the node's queue, and leaves alone those that are not its own. */
  receive?(body: string): void;
  /** The queue has been opened afresh, so messages may have been missed. */
  resync?(): void;
  /** Takes each complete set, even one whose tasks a message has overtaken. */
  onAssignments?(complete: ReceivedAssignments): void;
  /** What the next heartbeat should ask about. */
  heartbeatQuery?(): Record<string, string>;
  /** What it should carry. This may not wait or throw, since the node's life hangs on the heartbeat. */
  heartbeatBody?(): object;
  /** Whether that would be worth a heartbeat that the node could skip. */
  hasNews?(): boolean;
  onHeartbeat?(reply: HeartbeatReply): void;
}

/** What every module is given. */
export interface NodeContext {
  scope: Scope;
  /** Ends sooner than `scope` when the node is removed, and calls to the control plane end with it. */
  sessionScope: Scope;
  store: StateStore;
  controlPlane: ControlPlane;
  /** None until all have been made. */
  modules(): Module[];
  /** For a change that should not wait for the next look. */
  descriptionChanged(): void;
  /** The same, and it resolves after an attempt to tell the control plane. */
  announce(): Promise<void>;
  /** What the modules say of the node, together. */
  report(): Promise<NodeReport>;
  /** The control plane has said that the node was removed. */
  removed(): void;
}

/** Resolves once there is room for the item, so a slow reader slows whoever awaits it. */
type Send = (item: unknown) => Promise<void>;

/**
 * Does one kind of request, and validates its parameters. What it throws is told to the reader. The scope ends when
 * the reader has gone or the deadline has passed.
 */
export type Handler = (params: unknown, send: Send, scope: Scope) => Promise<void>;

/**
 * Serves one kind of tunnel, and validates its parameters. When it resolves, this side is ended and further input is
 * dropped. What it throws is told to the client. The scope ends when the stream has closed.
 */
export type TunnelHandler = (params: unknown, stream: Duplex, scope: Scope) => Promise<void>;
