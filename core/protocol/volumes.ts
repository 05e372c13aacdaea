import { z } from 'zod';
import { count, flag, text, textMap } from '../engine/scalars.ts';
import { Topology } from '../engine/volume.ts';
import { Id } from '../util/ids.ts';

// What agents and the control plane say about cluster volumes. The routes are under `AGENT_API`:
//
//   GET  /assignments                    has the node's `volumes`; a change to them is announced as a resync
//   POST /volumes/:id/report             VolumeReport
//   POST /volumes/:id/calls/:call        -> CallGrant; asked for when a `volume-call` request names the two IDs
//   PUT  /volumes/:id/calls/:call        CallResult
//
// Secrets travel only in these replies, never on a queue, and an agent does not store them. Every call may be repeated.

/** CSI's VolumeCapability. */
const Capability = z.object({
  mode: z.enum([
    'SINGLE_NODE_WRITER',
    'SINGLE_NODE_READER_ONLY',
    'MULTI_NODE_READER_ONLY',
    'MULTI_NODE_SINGLE_WRITER',
    'MULTI_NODE_MULTI_WRITER',
  ]),
  /** Absent for block access. */
  mount: z.object({ fsType: text.optional(), flags: z.array(text).optional() }).optional(),
});
export type Capability = z.infer<typeof Capability>;

const Secrets = textMap;

/** A volume that the node should have published, or should let go of. One that is not listed is left as it is. */
export const AssignedVolume = z.object({
  id: Id,
  /** Names this one stay of the volume on the node. A new one is a new add, and resets the back-off. */
  publication: text,
  desired: z.enum(['published', 'unpublished']),
  /**
   * The plugin may have detached it while the node was down, so whatever is mounted is stale. Set only with
   * `unpublished`. The agent must first kill any container that still uses it.
   */
  revoked: flag.optional(),
  driver: text,
  /** The plugin's own ID for it. */
  volumeId: text,
  capability: Capability,
  readOnly: flag,
  volumeContext: textMap,
  publishContext: textMap,
  secrets: Secrets,
});
export type AssignedVolume = z.infer<typeof AssignedVolume>;

/** The volume that the scheduler chose for the task's cluster mount with this target, before template expansion. */
export const TaskVolume = z.object({ id: Id, source: text, target: text });
export type TaskVolume = z.infer<typeof TaskVolume>;

/** `unpublished` is sent only once it is neither published nor staged. `failing` steps are being retried. */
export const VolumeReport = z.object({
  publication: text,
  state: z.enum(['published', 'unpublished', 'failing']),
  error: text.optional(),
});
export type VolumeReport = z.infer<typeof VolumeReport>;

const Call = z.object({ driver: text, secrets: Secrets });

/** A call to a plugin's controller service. An agent skips one that the plugin lacks the capability for. */
export const ControllerCall = z.discriminatedUnion('method', [
  Call.extend({
    method: z.literal('create'),
    name: text,
    capability: Capability,
    parameters: textMap,
    requiredBytes: count.optional(),
    limitBytes: count.optional(),
    requisite: z.array(Topology),
    preferred: z.array(Topology),
  }),
  Call.extend({ method: z.literal('delete'), volumeId: text }),
  Call.extend({
    method: z.literal('publish'),
    volumeId: text,
    /** The plugin's own ID for the node to attach it to, which need not be the one that makes the call. */
    nodeId: text,
    capability: Capability,
    readOnly: flag,
    volumeContext: textMap,
  }),
  Call.extend({ method: z.literal('unpublish'), volumeId: text, nodeId: text }),
]);
export type ControllerCall = z.infer<typeof ControllerCall>;

/** A type of request. Its reply is empty: the outcome is the `CallResult`. */
export const VOLUME_CALL_REQUEST = 'volume-call';

export const VolumeCall = z.object({ volumeId: Id, callId: text.regex(/^[\w-]+$/) });
export type VolumeCall = z.infer<typeof VolumeCall>;

/** How long a plugin has for any one call. */
export const CSI_TIMEOUT_MS = 15_000;

/** Absent `call`: the lease has ended or is another node's, and there is nothing to do. */
export const CallGrant = z.object({
  call: ControllerCall.optional(),
  /** The call may start only within this long of the moment when the agent asked, by its own clock. */
  startWithinMs: count,
});
export type CallGrant = z.infer<typeof CallGrant>;

export const CreatedVolume = z.object({
  volumeId: text.max(1024),
  capacityBytes: count,
  volumeContext: textMap,
  accessibleTopology: z.array(Topology),
});
export type CreatedVolume = z.infer<typeof CreatedVolume>;

export const CallResult = z.object({
  /** The plugin's message. The call is made again later, perhaps by another node. */
  error: text.optional(),
  /** With `error`: the plugin gave a final refusal, as opposed to a timeout, so it is known to have done nothing. */
  refused: flag.optional(),
  /** After `create`. A plugin that cannot create is taken to have a volume whose ID is the name. */
  created: CreatedVolume.optional(),
  /** After `publish`. */
  publishContext: textMap.optional(),
});
export type CallResult = z.infer<typeof CallResult>;
