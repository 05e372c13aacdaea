import { z } from 'zod';
import { flag, text, textMap } from '../../../core/engine/scalars.ts';
import type { Topology } from '../../../core/engine/volume.ts';
import type { Capability } from '../../../core/protocol/volumes.ts';
import type { CallOf } from './plugin.ts';

// Between Starling's terms and CSI's messages.

/** Some plugins say "no limit" or "any size" with the largest or a negative 64-bit number. */
const amount = z.number().transform((value) => (Number.isSafeInteger(value) && value > 0 ? value : 0));

const Segments = z.object({ segments: textMap }).transform(({ segments }): Topology => ({ Segments: segments }));

/** A capability that is not in our part of the protocol comes as a number, or as nothing. */
const Kind = z.object({ type: z.unknown() }).nullish();
export const Capabilities = z
  .object({ capabilities: z.array(z.object({ service: Kind, rpc: Kind })) })
  .transform(({ capabilities }) => new Set(capabilities.map(({ service, rpc }) => (service ?? rpc)?.type)));

/** A plugin that does not say is ready. */
export const Readiness = z
  .object({ ready: z.object({ value: flag }).nullable() })
  .transform(({ ready }) => ready?.value ?? true);

export const NodeInfo = z
  .object({ nodeId: text.min(1).max(1024), maxVolumesPerNode: amount, accessibleTopology: Segments.nullable() })
  .transform(({ nodeId, maxVolumesPerNode, accessibleTopology }) => ({
    id: nodeId,
    maxVolumes: maxVolumesPerNode,
    topology: accessibleTopology ?? undefined,
  }));

export const Created = z.object({
  volume: z.object({
    volumeId: text.min(1).max(1024),
    capacityBytes: amount,
    volumeContext: textMap,
    accessibleTopology: z.array(Segments),
  }),
});

export const Attached = z.object({ publishContext: textMap });

export function capabilityMessage({ mode, mount }: Capability): object {
  const accessMode = { mode };
  return mount ? { accessMode, mount: { fsType: mount.fsType, mountFlags: mount.flags } } : { accessMode, block: {} };
}

/** The optional parts may not be sent empty. */
export function createMessage(call: CallOf<'create'>): object {
  const { name, parameters, secrets, requiredBytes, limitBytes } = call;
  const places = (topologies: Topology[]): object[] => topologies.map(({ Segments }) => ({ segments: Segments }));
  const [requisite, preferred] = [places(call.requisite), places(call.preferred)];
  return {
    name,
    parameters,
    secrets,
    volumeCapabilities: [capabilityMessage(call.capability)],
    capacityRange: requiredBytes || limitBytes ? { requiredBytes, limitBytes } : undefined,
    accessibilityRequirements: requisite.length + preferred.length > 0 ? { requisite, preferred } : undefined,
  };
}
