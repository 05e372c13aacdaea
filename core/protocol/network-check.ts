import { z } from 'zod';
import { count, flag, text } from '../engine/scalars.ts';
import { Id } from '../util/ids.ts';

// A check has pairs of nodes probe each other across one overlay:
//
//   POST /starling/networks/:id/check   runs one                  -> NetworkCheck
//   GET  /starling/networks/:id/check   gives the last, if any    -> LastCheck

export const PROBE_REQUEST = 'network-probe';

/** Up to this many nodes, every pair is probed. So it also bounds the peers that one node is asked to probe. */
export const MOST_NODES_IN_FULL = 20;

export const ProbeParams = z.object({ networkId: Id, peers: z.array(Id).max(MOST_NODES_IN_FULL) });
export type ProbeParams = z.infer<typeof ProbeParams>;

/** One for each of those peers that the node knows of. */
export const ProbeItem = z.object({
  nodeId: Id,
  /** Absent if no probe was answered. */
  reached: z
    .object({
      roundTripMs: z.number().nonnegative(),
      /** The largest packet that crossed. Absent if only TCP was answered. */
      mtu: count.optional(),
      /** The largest that the node's tasks may send. */
      wantedMtu: count,
      /** The node in between, if there is one. */
      relayId: Id.optional(),
    })
    .optional(),
  /** Though none was answered, the peer's own packets arrived meanwhile. */
  isHeard: flag.optional(),
});
export type ProbeItem = z.infer<typeof ProbeItem>;

const NamedNode = z.object({ ID: text, Name: text });

export const CheckedPair = z.object({
  Nodes: z.tuple([NamedNode, NamedNode]),
  /** `unknown` says nothing of the path: one of the two did not take part. */
  Path: z.enum(['direct', 'relayed', 'none', 'unknown']),
  Relay: NamedNode.optional(),
  RoundTripMs: z.number().optional(),
  /** The largest packet that crosses both ways. */
  MTU: count.optional(),
  /** There is no path, or it loses packets that tasks may send. */
  Fault: z.object({ Cause: text, Fix: text }).optional(),
});
export type CheckedPair = z.infer<typeof CheckedPair>;

export const UncheckedNode = NamedNode.extend({
  State: z.enum(['down', 'old-agent', 'silent', 'failed']),
  Reason: text,
});
export type UncheckedNode = z.infer<typeof UncheckedNode>;

export const NetworkCheck = z.object({
  ID: text,
  Name: text,
  Encrypted: flag,
  CheckedAt: text,
  /** `incomplete` found no fault, but left out a node or a pair that it wanted. */
  Result: z.enum(['ok', 'broken', 'incomplete']),
  /** In a sentence, with the size of the sample if it is one. */
  Summary: text,
  /** How many carry the network. */
  Nodes: count,
  /** The network has too many nodes to probe every pair. */
  IsSample: flag,
  /** Those with a fault come first. */
  Pairs: z.array(CheckedPair),
  /** The first hundred. */
  Unchecked: z.array(UncheckedNode),
});
export type NetworkCheck = z.infer<typeof NetworkCheck>;

export interface LastCheck {
  Check?: NetworkCheck;
}
