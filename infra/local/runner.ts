import type { AppContext } from '../../functions/app/context.ts';
import { createContext, type Ports } from '../../functions/app/context.ts';
import { runner, sweepController } from '../../functions/app/controllers.ts';
import { livenessController } from '../../functions/nodes/liveness.ts';
import type { EmbeddedQueues } from '../../functions/queues/embedded-queues.ts';
import type { Work } from '../../functions/queues/queues.ts';
import type { Timing } from '../../functions/runtime/runner.ts';
import { SWEEP_PERIOD_MS } from '../../functions/runtime/sweep.ts';
import type { EmbeddedTable } from '../../functions/store/adapters/embedded-table.ts';
import { EventRecorder } from './event-recorder.ts';

const RETRY_MS = 2000;

export interface EmbeddedPorts extends Ports {
  state: EmbeddedTable;
  auxiliary: EmbeddedTable;
  queues: EmbeddedQueues;
}

export interface ControlPlane {
  context: AppContext;
  stop(): Promise<void>;
}

/** Does in one process what the stream, the work queue and the schedule do on AWS. */
export async function startControlPlane(ports: EmbeddedPorts, timing?: Timing): Promise<ControlPlane> {
  const { state, auxiliary, queues, clock, log } = ports;
  const context = await createContext(ports);
  const pool = runner.pool(context, (work) => void queues.wake(work, RETRY_MS), timing);
  const add = (work: Work): void => pool.add(work);

  state.onChange((changes) => context.fleet.follow(changes));
  state.onChange((changes) => runner.workFor(changes).forEach(add));
  queues.onWake(add);
  const events = new EventRecorder(context);
  state.onChange((changes) => events.add(changes));

  // The feed and the timers were in the last process's memory, so whatever they held is worked out again.
  add(livenessController.work({ restarted: true }));
  add(sweepController.work({ everything: true }));

  let expiring: Promise<unknown> = Promise.resolve();
  const tick = (): void => {
    add(sweepController.work({}));
    expiring = Promise.all([state, auxiliary].map((table) => table.removeExpired(clock.now()))).catch((err) =>
      log.error({ err }, 'could not remove expired items'),
    );
    cancelTick = clock.after(SWEEP_PERIOD_MS, tick);
  };
  let cancelTick = clock.after(SWEEP_PERIOD_MS, tick);

  return {
    context,
    async stop() {
      cancelTick();
      await Promise.all([pool.stop(), expiring]);
      await events.flush();
      queues.stop();
    },
  };
}
