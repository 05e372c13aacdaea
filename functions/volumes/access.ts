import type { CsiInfo } from '../../core/engine/node.ts';
import type { Topology } from '../../core/engine/volume.ts';
import type { Capability } from '../../core/protocol/volumes.ts';
import type { Node } from '../nodes/records.ts';
import type { Publication, Volume } from './records.ts';

// What a volume's access mode allows.

export const sharingOf = ({ spec }: Volume): string => spec.AccessMode?.Sharing || 'none';

/** Whether it may be on only one node at a time. */
export function isConfined(volume: Volume): boolean {
  return volume.spec.AccessMode?.Scope !== 'multi' || sharingOf(volume) === 'none';
}

/** Whether the volume cannot be used as it should elsewhere for as long as this publication stands. */
export function excludesOthers(volume: Volume, publication: Publication): boolean {
  return isConfined(volume) || (sharingOf(volume) === 'onewriter' && !publication.readOnly);
}

/** With one writer among many nodes, CSI wants the readers' nodes to have it read-only. */
export function publishesReadOnly(volume: Volume, firstUserReads: boolean): boolean {
  const sharing = sharingOf(volume);
  return sharing === 'readonly' || (sharing === 'onewriter' && !isConfined(volume) && firstUserReads);
}

export function capabilityOf(volume: Volume): Capability {
  const { MountVolume, BlockVolume } = volume.spec.AccessMode ?? {};
  const mount = BlockVolume ? undefined : { fsType: MountVolume?.FsType, flags: MountVolume?.MountFlags };
  return { mode: modeOf(volume), mount };
}

function modeOf(volume: Volume): Capability['mode'] {
  const sharing = sharingOf(volume);
  if (isConfined(volume)) return sharing === 'readonly' ? 'SINGLE_NODE_READER_ONLY' : 'SINGLE_NODE_WRITER';
  if (sharing === 'readonly') return 'MULTI_NODE_READER_ONLY';
  return sharing === 'onewriter' ? 'MULTI_NODE_SINGLE_WRITER' : 'MULTI_NODE_MULTI_WRITER';
}

export function pluginOn(node: Node | undefined, driver: string): CsiInfo | undefined {
  return node?.description.CSIInfo?.find(({ PluginName }) => [driver, `${driver}:latest`].includes(PluginName));
}

/** The node must match every segment of any one topology. Where either side has none, anything goes. */
export function isWithin(plugin: CsiInfo, topologies: Topology[]): boolean {
  const own = plugin.AccessibleTopology?.Segments ?? {};
  if (topologies.length === 0 || Object.keys(own).length === 0) return true;
  return topologies.some(({ Segments }) => Object.entries(Segments).every(([key, value]) => own[key] === value));
}

/** What is holding the volume up, if anything is, as a node or all of them see it. */
export function troubleOf(volume: Volume, nodeId?: string): string | undefined {
  const publications = Object.entries(volume.publications).filter(([id]) => nodeId === undefined || id === nodeId);
  const errors = publications.map(([, { setback, nodeError }]) => setback?.error ?? nodeError);
  return [volume.waitsFor, volume.setback?.error, ...errors].find(Boolean);
}
