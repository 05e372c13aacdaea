import { z } from 'zod';
import { NodeDescription } from '../engine/node.ts';
import { count, GenericResource, integer, struct, text, textMap } from '../engine/scalars.ts';
import { PortConfig, TaskTemplate } from '../engine/service-spec.ts';
import { DesiredState, TaskState } from '../engine/task-state.ts';
import { Id } from '../util/ids.ts';
import { NetworkAnnouncement, NetworkVersions, TaskAddresses, TaskNetwork } from './networks.ts';
import { Restarts } from './restart-policy.ts';
import { AssignedVolume, TaskVolume } from './volumes.ts';

// What agents and the control plane say to each other. Within a version, fields and kinds of message may be added,
// and a reader ignores those it does not know.

export const PROTOCOL_VERSION = 1;

/** Calls carry `Authorization: Bearer`: the join token for `join`, and the node's own secret for the rest. */
export const AGENT_API = `/agent/v${PROTOCOL_VERSION}`;

/** Marks the 401 given to a node that an operator removed, as opposed to one that the server never knew. */
export const NODE_REMOVED = 'node-removed';

/** Marks the 403 given to a worker that calls the Engine API. */
export const NOT_A_MANAGER = 'not-a-manager';

export const ErrorReply = z.object({ message: text, code: text.optional() });

/** `PUT /description`, and part of joining. */
export const NodeReport = z.object({
  description: NodeDescription,
  address: z.union([z.ipv4(), z.ipv6()]),
});
export type NodeReport = z.infer<typeof NodeReport>;

/** `PUT /engine-trouble`: the node cannot reach its engine, and takes no new tasks until its next description. */
export const EngineTrouble = z.object({ reason: text.min(1).transform((reason) => reason.slice(0, 500)) });

/** `POST /join`. The agent makes its own secret and the node's ID follows from it, so a repeated join is harmless. */
export const JoinRequest = NodeReport.extend({ secret: text.regex(/^STRNODE-1-[0-9a-z]{50}$/) });
export type JoinRequest = z.infer<typeof JoinRequest>;

export const JoinReply = z.object({ nodeId: Id, clusterId: Id });
export type JoinReply = z.infer<typeof JoinReply>;

/** `POST /queue` makes the node's queue if it is missing, and gives short-lived access to it alone. */
export const QueueAccess = z.object({
  url: text,
  /** Absent when the control plane serves the queue itself, at the URL that the agent already has. */
  endpoint: text.optional(),
  region: text,
  credentials: z.object({ accessKeyId: text, secretAccessKey: text, sessionToken: text }),
  validForMs: count,
});
export type QueueAccess = z.infer<typeof QueueAccess>;

/** A place in a node's chain of assignments. Versions from different epochs cannot be compared. */
export const Position = z.object({ epoch: count, version: count });
export type Position = z.infer<typeof Position>;

/** `POST /heartbeat`. */
export const HeartbeatReply = Position.extend({
  periodMs: count.positive(),
  /** The node may wait two periods for its next heartbeat. It still has only three periods after this one. */
  maySkip: z.boolean().optional(),
  networks: NetworkVersions.optional(),
});
export type HeartbeatReply = z.infer<typeof HeartbeatReply>;

/** What the tasks of one revision of a service have in common. It never changes. */
export const TaskSpec = z.object({
  revision: text,
  serviceId: Id,
  serviceName: text,
  serviceLabels: textMap,
  template: TaskTemplate,
  ports: z.array(PortConfig),
  /** The ID of a registry login, which says that there is one to fetch. */
  login: Id.optional(),
  /** The overlays in the template's order, then the ingress network if the service publishes a port on it. */
  networks: z.array(TaskNetwork).optional(),
});
export type TaskSpec = z.infer<typeof TaskSpec>;

export const AssignedTask = z.object({
  id: Id,
  /** Names one of the `specs` in the same message. */
  revision: text,
  /** Absent for the tasks of global services and global jobs. */
  slot: count.optional(),
  desiredState: DesiredState,
  /** Where an agent with no record of the task starts from, so that a finished task is never run again. */
  state: TaskState,
  genericResources: z.array(GenericResource),
  volumes: z.array(TaskVolume).optional(),
  /** The attempts that its slot has used, which tell a node that is cut off how many are left. */
  restarts: Restarts.optional(),
  /** As last reported, for an agent with no record of the task. */
  restartCount: count.optional(),
});
export type AssignedTask = z.infer<typeof AssignedTask>;

const Envelope = z.object({ protocol: z.literal(PROTOCOL_VERSION) });

const Assignments = Envelope.extend({ ...Position.shape, tasks: z.array(AssignedTask), specs: z.array(TaskSpec) });

/** `GET /assignments`: every task of the node, finished ones too. A task that is missing has been removed. */
export const CompleteAssignments = Assignments.extend({
  kind: z.literal('complete'),
  volumes: z.array(AssignedVolume).optional(),
});
export type CompleteAssignments = z.infer<typeof CompleteAssignments>;

/** Brings an agent at `appliesTo`, or anywhere between there and `version`, up to `version`. */
export const IncrementalAssignments = Assignments.extend({
  kind: z.literal('incremental'),
  appliesTo: count,
  removed: z.array(Id),
});
export type IncrementalAssignments = z.infer<typeof IncrementalAssignments>;

/** Stands in for a change that could not be sent as one message: the agent fetches the complete set. */
export const Resync = Envelope.extend({ ...Position.shape, kind: z.literal('resync') });

/** The body of a message on a node's queue. */
export type NodeMessage = IncrementalAssignments | z.infer<typeof Resync>;

/** Travels on the same queue, outside the chain of assignments. */
export const NetworkMessage = Envelope.extend(NetworkAnnouncement.shape);
export type NetworkMessage = z.infer<typeof NetworkMessage>;

/** Announces a request. It holds only the ID, so it may come late or twice, and gives nothing away. */
export const RequestMessage = Envelope.extend({ kind: z.literal('request'), id: Id });

export type QueuedMessage = NodeMessage | NetworkMessage | z.infer<typeof RequestMessage>;

export const TaskStatus = z.object({
  state: TaskState,
  message: text,
  error: text.optional(),
  /** By the node's clock, in milliseconds. It is shown, and never used to decide. */
  timestamp: count.max(8e12),
  container: z.object({ id: text.max(128), pid: integer, exitCode: integer }).optional(),
  /** Of a task that failed: the kernel killed a process of its container for want of memory. */
  oomKilled: z.boolean().optional(),
  /** Of a task that failed its health check: the end of what the check last printed. */
  healthOutput: text.optional(),
  ports: z.array(PortConfig).optional(),
  /** Due no later than `running`. A status without them leaves those of an earlier one. */
  addresses: TaskAddresses.optional(),
  /** On a network of the node's own engine, with the prefix length. */
  nodeAddress: z.object({ networkId: text.max(128), networkName: text.max(256), address: text.max(64) }).optional(),
  /** How often the node has run the container again while it could not reach the control plane. */
  restartCount: count.optional(),
  /** With a restart count: the attempts that the slot has used, those included. */
  restarts: Restarts.optional(),
});
export type TaskStatus = z.infer<typeof TaskStatus>;

export const MAX_HEALTH_OUTPUT_LENGTH = 500;
export const MAX_STATUSES_PER_REPORT = 100;

/** `POST /statuses`. The reply lists the tasks that belong to another node; the rest of the report stands. */
export const StatusReport = z.object({
  statuses: z.array(z.object({ taskId: Id, status: TaskStatus })).max(MAX_STATUSES_PER_REPORT),
});
export type StatusReport = z.infer<typeof StatusReport>;

export const StatusReply = z.object({ refused: z.array(Id) });
export type StatusReply = z.infer<typeof StatusReply>;

/** `GET /tasks/TASK/files/ID`: a secret or config that a live task of the node names, in base64. Otherwise 404. */
export const FileReply = z.object({ data: text, isTemplate: z.boolean() });
export type FileReply = z.infer<typeof FileReply>;

/** In place of that ID, it asks for the secret that the task's `auth` option names. */
export const AUTH_SECRET = 'auth';

export const RegistryLogin = struct({
  username: text,
  password: text,
  auth: text,
  serveraddress: text,
  identitytoken: text,
  registrytoken: text,
});
export type RegistryLogin = z.infer<typeof RegistryLogin>;

/** `GET /tasks/TASK/login`: what to pull the image of a live task of the node with. */
export const LoginReply = z.object({ login: RegistryLogin.optional() });
export type LoginReply = z.infer<typeof LoginReply>;
