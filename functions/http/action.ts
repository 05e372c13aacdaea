import type { NodeRole } from '../../core/engine/node.ts';

type ObjectKind = 'cluster' | 'node' | 'service' | 'network' | 'volume' | 'secret' | 'config' | 'token' | 'probe';

/** What a request would do. Who may do it is for `access/policy.ts` to say. */
export type Action =
  | 'ping'
  | `${ObjectKind}.${'read' | 'create' | 'update' | 'remove'}`
  | `task.${'read' | 'exec' | 'forward' | 'copy' | 'signal'}`
  /** Only that of a tunnel that the caller has opened, under the action of its kind. */
  | 'tunnel.use'
  | `${'audit' | 'logs' | 'events' | 'metrics' | 'join-token'}.read`
  | `backup.${'create' | 'restore'}`
  | `stack.${'read' | 'plan' | 'deploy'}`
  | `webhook.${'read' | 'create' | 'remove' | 'test'}`
  /** What a node's engine tells of its host along with a container: its options for `ps` and for logs. */
  | 'host.read'
  /** What the caller's own credential allows. */
  | 'self.read'
  /** A file of the dashboard. */
  | 'page.read'
  /** Making a link to the dashboard, trading it for a session, and signing out. */
  | `session.${'invite' | 'open' | 'close'}`
  | 'cluster-key.rotate'
  | 'service.run'
  | `import.${'read' | 'create'}`
  | 'pin.update'
  | 'registry.call'
  | 'image.push'
  | `agent.${'join' | 'heartbeat' | 'fetch' | 'report'}`
  /** A path that has no route. Only one who could have made such a call learns that. */
  | `unknown.${'read' | 'update'}`;

export const isForAgents = (action: Action): boolean => action.startsWith('agent.');

/** These have the same answer for all. */
export const isPublic = (action: Action): boolean => action === 'ping' || action === 'page.read';

/** What a browser holds in place of a token. */
export type PassKind = 'link' | 'session';

export type OperatorRole = 'admin' | 'deployer' | 'viewer';

/** The part of the cluster that a token is limited to. */
export interface Scope {
  stacks: string[];
  /** The IDs of networks outside those stacks, which an admin has shared. */
  networks: string[];
}

/** What a request is about. */
export interface Subject {
  kind: Exclude<ObjectKind, 'cluster' | 'probe'> | 'task' | 'stack' | 'webhook';
  name: string;
  /** The stack that it belongs to. An object with none is outside every scope. */
  stack?: string | undefined;
  /** Of a network that exists, by which it may have been shared. */
  id?: string;
}

/** The name of whoever uses the server's own socket. No token's name has a colon. */
export const SOCKET_USER = 'local:socket';

/** Who is asking. */
export type Principal =
  /** The server's own socket, where being able to connect is the credential. */
  | { kind: 'socket' }
  | {
      kind: 'operator';
      name: string;
      role: OperatorRole;
      scope?: Scope;
      expiresAt?: number;
      /** Absent for a browser that the socket's user has signed in. */
      tokenId?: string;
      pass?: { kind: PassKind; id: string };
    }
  | { kind: 'node'; id: string; role: NodeRole }
  /** The holder of a join token. */
  | { kind: 'joiner'; role: NodeRole }
  | { kind: 'nobody'; offered: 'nothing' | 'half-token' | 'unknown-token' | 'expired-token' | 'unknown-node' }
  | { kind: 'nobody'; offered: 'ended-session' }
  | { kind: 'nobody'; offered: 'removed-node'; id: string };
