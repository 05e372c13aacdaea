import type { Clock } from '../../../core/util/clock.ts';
import type { AppContext } from '../../../functions/app/context.ts';
import { createContext } from '../../../functions/app/context.ts';
import { runner } from '../../../functions/app/controllers.ts';
import type { Queues, Work } from '../../../functions/queues/queues.ts';
import { SWEEP_PERIOD_MS } from '../../../functions/runtime/sweep.ts';
import { identityOf } from '../../../functions/store/adapters/limits.ts';
import type { Change } from '../../../functions/store/table.ts';
import type { EmbeddedPorts } from '../../../infra/local/runner.ts';
import type { Deployment } from '../sim/cluster.ts';
import { FaultyTable } from './faulty-table.ts';
import type { Weather } from './weather.ts';

const PROCESSES = 3;
const LARGEST_SKEW_MS = 1000;
const POLL_MS = 250;

/** The control plane as Lambda runs it: several warm processes, each with its own caches and its own idea of the time. */
export async function deployFaultyCloud(ports: EmbeddedPorts, weather: Weather): Promise<Deployment> {
  const { clock } = ports;
  const state = new FaultyTable(ports.state, weather);
  const shared = {
    ...ports,
    state,
    auxiliary: new FaultyTable(ports.auxiliary, weather),
    queues: faulty(ports.queues, weather),
  };
  const contexts: AppContext[] = [];
  for (let count = 0; count < PROCESSES; count++) {
    contexts.push(
      await createContext({ ...shared, clock: skewed(clock, weather.random(2 * LARGEST_SKEW_MS) - LARGEST_SKEW_MS) }),
    );
  }

  // Work that fails comes back, as the stream's and the queue's own retries see to.
  const invoke = async (works: Work[]): Promise<void> => {
    for (const work of await runner.performAll(weather.pick(contexts), works))
      clock.after(1000, () => void invoke([work]));
  };
  ports.queues.onWake((work) => void invoke([work]));
  const sweep = (): void => {
    void invoke([{ controller: 'sweep' }]);
    clock.after(SWEEP_PERIOD_MS, sweep);
  };
  sweep();

  // The stream keeps each item's records in order and nothing else. It may lose any, and repeat any batch later.
  const oddsOfLoss = weather.pick([3, 20, 20, 200]);
  const batches = new Map<number, Change[]>();
  const lastDue = new Map<string, number>();
  const deliver = (due: number): void => {
    const works = runner.workFor(batches.get(due) ?? []);
    batches.delete(due);
    void invoke(works);
    if (weather.strikes(5)) clock.after(weather.random(5000), () => void invoke(structuredClone(works)));
  };
  ports.state.onChange((changes) => {
    for (const change of changes) {
      if (weather.isStreamDown || weather.strikes(oddsOfLoss)) continue;
      const lagMs = state.hiddenForMs(change.key) + (weather.strikes(6) ? weather.random(4000) : 0);
      const polled = Math.ceil((clock.now() + lagMs + 1) / POLL_MS) * POLL_MS;
      const due = Math.max(polled, lastDue.get(identityOf(change.key)) ?? 0);
      lastDue.set(identityOf(change.key), due);
      if (!batches.has(due)) clock.after(due - clock.now(), () => deliver(due));
      batches.set(due, [...(batches.get(due) ?? []), change]);
    }
  });

  return { contexts, stop: async () => {} };
}

function skewed(clock: Clock, byMs: number): Clock {
  return { now: () => clock.now() + byMs, after: (delayMs, callback) => clock.after(delayMs, callback) };
}

/** Loses and repeats both messages and timers. */
function faulty(queues: Queues, weather: Weather): Queues {
  const unreliably = async (send: () => Promise<void>): Promise<void> => {
    if (weather.strikes(10)) weather.clock.after(weather.random(5000), () => void send());
    if (!weather.strikes(15)) await send();
  };
  return {
    open: (nodeId) => queues.open(nodeId),
    close: (nodeId) => queues.close(nodeId),
    send: (nodeId, message) => unreliably(() => queues.send(nodeId, message)),
    wake: (work, delayMs) => unreliably(() => queues.wake(work, delayMs)),
  };
}
