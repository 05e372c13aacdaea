import fc from 'fast-check';
import { expect, test } from 'vitest';
import { KnownLedgers } from '../../../functions/nodes/known-ledgers.ts';
import { emptyLedger } from '../../../functions/nodes/ledger.ts';
import { type Ledger, ledgerKey, type Node } from '../../../functions/nodes/records.ts';
import { chooseHost } from '../../../functions/scheduler/choose.ts';
import { demandOf } from '../../../functions/scheduler/demand.ts';
import { whyNoHost } from '../../../functions/scheduler/filters.ts';
import { hostsOf } from '../../../functions/scheduler/hosts.ts';
import { Rankings, UNUSED_RANKING_MS } from '../../../functions/scheduler/ranking.ts';
import { FAILURE_MEMORY_MS } from '../../../functions/tasks/ledger-entries.ts';
import type { Revision } from '../../../functions/tasks/records.ts';

const spread = (label) => ({ Spread: { SpreadDescriptor: `node.labels.${label}` } });
const DEMANDS = [
  {},
  { Placement: { Constraints: ['node.labels.zone==1'], MaxReplicas: 2 } },
  { Resources: { Reservations: { NanoCPUs: 3 } } },
  { Placement: { Preferences: [spread('zone'), spread('rack')] }, Resources: { Reservations: { NanoCPUs: 2 } } },
].map((template) =>
  demandOf({
    serviceId: 'web',
    revision: 'r',
    template,
    ports: [],
    serviceLabels: {},
  } as Partial<Revision> as Revision),
);

const small = fc.nat(2);
const id = fc.nat(11).map((number) => `n${number}`);
const usage = fc.record({ id, web: small, other: small, cpu: fc.nat(4), failures: fc.constantFrom(0, 0, 0, 5, 6) });
const step = fc.oneof(
  fc.record({ join: usage, zone: small, rack: small, Availability: fc.constantFrom('active', 'active', 'pause') }),
  fc.record({ use: usage }),
  fc.record({ leave: id }),
  fc.record({ waitMs: fc.constant(FAILURE_MEMORY_MS) }),
  fc.record({ ask: fc.nat(DEMANDS.length - 1), supposed: fc.array(usage, { maxLength: 3 }) }),
);

test('a kept ranking gives the answer of a search through every node, whatever changes in between', () => {
  const property = fc.property(fc.array(step, { minLength: 100, maxLength: 200 }), (steps) => {
    const fleet = { knownNodes: new Map<string, Node>(), knownLedgers: new KnownLedgers() };
    const rankings = new Rankings(fleet);
    let [now, serial] = [0, 0];
    const ledgerOf = ({ id, web, other, cpu, failures }): Ledger => ({
      ...emptyLedger({ id } as Node),
      serial: ++serial,
      active: { web, other },
      reserved: { cpu },
      failures: { 'web/r': Array(failures).fill(now) },
    });
    const remember = (used) => fleet.knownLedgers.remember({ ref: ledgerKey(used.id), rev: '', value: ledgerOf(used) });

    for (const each of steps) {
      if ('join' in each) {
        const { join, zone, rack, Availability } = each;
        const spec = { Availability, Labels: { zone: `${zone}`, rack: `${rack}` } };
        const node = { id: join.id, spec, status: { state: 'ready' }, description: { Resources: { NanoCPUs: 4 } } };
        fleet.knownNodes = new Map(fleet.knownNodes).set(join.id, node as object as Node);
        remember(join);
      } else if ('use' in each) {
        if (fleet.knownNodes.has(each.use.id)) remember(each.use);
      } else if ('leave' in each) {
        fleet.knownNodes = new Map([...fleet.knownNodes].filter(([id]) => id !== each.leave));
        fleet.knownLedgers.forget(each.leave);
      } else if ('waitMs' in each) {
        now += each.waitMs;
      } else {
        const [demand, supposed] = [DEMANDS[each.ask], each.supposed.map(ledgerOf)];
        const ledger = (id) => supposed.findLast(({ nodeId }) => nodeId === id) ?? fleet.knownLedgers.all.get(id).value;
        const hosts = hostsOf(fleet.knownNodes.values(), ledger, new Map());
        const ranking = rankings.of(demand, now).suppose(supposed);
        const expected = chooseHost(hosts, demand, now);
        expect(ranking.best()?.node.id).toBe(expected?.node.id);
        if (!expected) expect(ranking.explain()).toBe(whyNoHost(hosts, demand));
      }
    }
  });
  fc.assert(property, { seed: 1, numRuns: 50, endOnFailure: true });
});

test('a ranking is dropped once it has long been unused, and kept while it is in use', () => {
  const rankings = new Rankings({ knownNodes: new Map(), knownLedgers: new KnownLedgers() });
  const [unused, used] = DEMANDS.map((demand) => rankings.of(demand, 0));
  rankings.of(DEMANDS[1], UNUSED_RANKING_MS - 1);
  expect(rankings.of(DEMANDS[1], UNUSED_RANKING_MS)).toBe(used);
  expect(rankings.of(DEMANDS[0], UNUSED_RANKING_MS)).not.toBe(unused);
});
