import { z } from 'zod';
import { hasFeature, requestFeature } from '../../core/protocol/features.ts';
import { PROBE_REQUEST, ProbeItem, type ProbeParams } from '../../core/protocol/network-check.ts';
import { unique } from '../../core/util/collections.ts';
import type { Node } from '../nodes/records.ts';
import type { RequestsContext } from '../requests/context.ts';
import { type Answer, Inbox } from '../requests/inbox.ts';
import type { Report } from './judge.ts';
import type { Pair } from './pairs.ts';

/** The slowest probe takes about 12 s, and the dashboard waits for 20. */
const CHECK_MS = 16_000;
/** Long enough for a lost message to be sent again. */
const ACCEPT_WITHIN_MS = 7_000;
const LONGEST_REASON = 300;

const SILENT: Report = { absence: { State: 'silent', Reason: 'Its agent did not answer.' } };

const failed = (reason: string): Report => ({
  absence: { State: 'failed', Reason: `It could not probe: ${reason.slice(0, LONGEST_REASON)}` },
});

/** Why it is no use asking the node, if it is not. */
export function absenceOf({ status, description }: Node): Report | undefined {
  if (status.state === 'down') return { absence: { State: 'down', Reason: 'It is down.' } };
  if (hasFeature(description, requestFeature(PROBE_REQUEST))) return undefined;
  return { absence: { State: 'old-agent', Reason: 'Its agent is too old to probe. Upgrade it.' } };
}

/** Has both nodes of each pair probe the other. Gives each node's report by its ID. */
export async function askNodes(
  context: RequestsContext,
  networkId: string,
  pairs: Pair[],
): Promise<Map<string, Report>> {
  const reports = new Map(unique(pairs.flat()).map((id): [string, Report] => [id, SILENT]));
  if (reports.size === 0) return reports;
  const deadline = context.clock.now() + CHECK_MS;
  const inbox = await Inbox.open(context, deadline);
  try {
    await Promise.all(
      [...reports.keys()].map((id) => {
        const peers = pairs.flatMap(([a, b]) => (a === id ? [b] : b === id ? [a] : []));
        return inbox.ask(id, PROBE_REQUEST, { networkId, peers } satisfies ProbeParams, ACCEPT_WITHIN_MS);
      }),
    );
    const received = new Map<string, unknown[]>();
    while (!inbox.isSettled && context.clock.now() < deadline) {
      await inbox.pause();
      for await (const { nodeId, items, end } of inbox.collect()) {
        received.set(nodeId, [...(received.get(nodeId) ?? []), ...items]);
        if (end) reports.set(nodeId, reportOf(received.get(nodeId), end));
      }
    }
    return reports;
  } finally {
    await inbox.close();
  }
}

function reportOf(received: unknown, { error }: NonNullable<Answer['end']>): Report {
  if (error !== undefined) return failed(error);
  const items = z.array(ProbeItem).safeParse(received).data;
  return items ? { items } : failed('its reply was malformed');
}
