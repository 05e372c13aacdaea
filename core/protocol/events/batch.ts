import { constants, deflateRawSync, inflateRawSync } from 'node:zlib';
import { chunks, unique } from '../../util/collections.ts';
import type { ClusterEvent } from './event.ts';

/** Deflated JSON, in base64. It is stored so, and sent so to agents. */
export type Batch = string;

const MAX_EVENTS = 250;
const MAX_BATCH_LENGTH = 200_000;

/** A service's tasks all have its labels, so each set of them is written once. */
interface Contents {
  labelSets: string[];
  events: (Omit<ClusterEvent, 'labels'> & { labels: number })[];
}

export function pack(events: ClusterEvent[], most: number = MAX_EVENTS): Batch[] {
  return chunks(events, most).flatMap((some) => {
    const batch = packOne(some);
    return batch.length > MAX_BATCH_LENGTH && some.length > 1 ? pack(some, Math.ceil(some.length / 2)) : batch;
  });
}

function packOne(events: ClusterEvent[]): Batch {
  const texts = new Map(unique(events.map(({ labels }) => labels)).map((labels) => [labels, JSON.stringify(labels)]));
  const labelSets = unique(texts.values());
  const contents: Contents = {
    labelSets,
    events: events.map((event) => ({ ...event, labels: labelSets.indexOf(texts.get(event.labels) ?? '') })),
  };
  return deflateRawSync(JSON.stringify(contents), { level: constants.Z_BEST_SPEED }).toString('base64');
}

export function unpack(batch: Batch): ClusterEvent[] {
  const { labelSets, events }: Contents = JSON.parse(inflateRawSync(Buffer.from(batch, 'base64')).toString());
  const labels = labelSets.map((json) => JSON.parse(json));
  return events.map((event) => ({ ...event, labels: labels[event.labels] }));
}
