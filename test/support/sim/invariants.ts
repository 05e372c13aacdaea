import { deepStrictEqual, ok } from 'node:assert';
import { isTerminal, isWanted } from '../../../core/engine/task-state.ts';
import { groupBy, sum } from '../../../core/util/collections.ts';
import type { Ledger } from '../../../functions/nodes/records.ts';
import { ledgerKey, nodes } from '../../../functions/nodes/records.ts';
import { tasksOfServices } from '../../../functions/services/reads.ts';
import { serviceCounts, services } from '../../../functions/services/records.ts';
import { type Store, values } from '../../../functions/store/store.ts';
import type { Task } from '../../../functions/tasks/records.ts';
import { assignments } from '../../../functions/tasks/records.ts';
import { checkAddresses } from './address-invariants.ts';

const isUnfinished = (task: Task) => !isTerminal(task.status.state);

export function checkLedger(ledger: Ledger | undefined, tasks: Task[]): void {
  const reserved: Record<string, number> = {};
  const active: Record<string, number> = {};
  for (const task of tasks.filter(isUnfinished)) {
    for (const [key, amount] of Object.entries(task.claims ?? {})) reserved[key] = (reserved[key] ?? 0) + amount;
    const key = task.serviceId.slice(0, 8) + (task.uncounted ? '/heirs' : '');
    if (isWanted(task.desired)) active[key] = (active[key] ?? 0) + 1;
  }
  deepStrictEqual({ reserved: ledger?.reserved, active: ledger?.active }, { reserved, active }, 'a ledger is wrong');
}

/** What must hold of a quiet cluster, worked out from its tasks alone and with none of the controllers' arithmetic. */
export async function checkInvariants(store: Store): Promise<void> {
  await checkAddresses(store);
  const handles = (await store.list(services)).map(({ ref }) => ref.sk);
  const tasks = await tasksOfServices(store, handles);
  const fleet = values(await store.list(nodes));

  for (const node of fleet) {
    const here = tasks.filter((task) => task.nodeId === node.id);
    checkLedger((await store.get(ledgerKey(node.id)))?.value, here);
    const index = (await store.list(assignments(node.id))).map(({ ref }) => ref.sk);
    deepStrictEqual(index, here.map(({ id }) => id).sort(), "a node's index is wrong");

    const started = here.filter((task) => isUnfinished(task) && task.desired !== 'ready');
    if (node.spec.Availability === 'active') {
      const { NanoCPUs = 0, MemoryBytes = 0 } = node.description.Resources;
      ok(sum(started, (task) => task.claims?.cpu ?? 0) <= NanoCPUs, 'CPU is overbooked');
      ok(sum(started, (task) => task.claims?.memory ?? 0) <= MemoryBytes, 'memory is overbooked');
    }
    const exclusive = started.flatMap((task) => Object.keys(task.claims ?? {}).filter((k) => /^(port|named)/.test(k)));
    deepStrictEqual(exclusive, [...new Set(exclusive)], 'a port or a device is held twice');
  }

  const current = tasks.filter((task) => isWanted(task.desired) && isUnfinished(task));
  for (const [slot, sharing] of groupBy(current, (task) => `${task.serviceId}.${task.slot}`)) {
    const [, heir] = sharing.toSorted((a, b) => a.serial - b.serial);
    const isMove = heir?.reason === 'drain' || heir?.reason === 'rebalance';
    const revisions = new Set(sharing.map((task) => task.revision));
    ok(sharing.length <= 2 && (isMove || revisions.size === sharing.length), `slot ${slot} is filled twice`);
  }

  const heard = new Set(fleet.filter(({ status }) => status.state !== 'down').map(({ id }) => id));
  for (const { ref, value: service } of await store.list(services)) {
    const running = tasks.filter(
      ({ serviceId, status, nodeId = '', iteration = service.run }) =>
        serviceId === service.id && status.state === 'running' && heard.has(nodeId) && iteration === service.run,
    );
    const counted = (await store.get(serviceCounts.at(ref.sk)))?.value.running ?? 0;
    deepStrictEqual(counted, running.length, `the running count of ${service.spec.Name} is wrong`);
  }
}
