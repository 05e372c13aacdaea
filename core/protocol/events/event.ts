export const NANOS_PER_MS = 1_000_000n;

export interface ClusterEvent {
  type: string;
  action: 'create' | 'update' | 'remove';
  id: string;
  /** With the ID and the action, it tells a repeat from a new event. */
  version: number;
  at: number;
  attributes: Record<string, string>;
  /** For filters. They are not shown. */
  labels: Record<string, string>;
}

/** As the Engine API shows it. */
export function lineOf({ type, action, id, attributes, at }: ClusterEvent): string {
  const Actor = { ID: id, Attributes: attributes };
  const json = JSON.stringify({ Type: type, Action: action, Actor, scope: 'swarm', time: Math.floor(at / 1000) });
  // No JavaScript number holds this one exactly.
  return `${json.slice(0, -1)},"timeNano":${BigInt(at) * NANOS_PER_MS}}\n`;
}
