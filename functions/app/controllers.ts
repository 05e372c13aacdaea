import { alertsController } from '../alerts/controllers.ts';
import { deliveryController } from '../alerts/delivery.ts';
import { autoscaleController } from '../autoscale/controller.ts';
import { clusters } from '../cluster/records.ts';
import { nodeController } from '../enforcer/controller.ts';
import { lagController } from '../metrics/lag.ts';
import { announceController } from '../networks/announce.ts';
import { directoryController, networkController, peerController } from '../networks/controllers.ts';
import { livenessController } from '../nodes/liveness.ts';
import { stackController } from '../releases/controller.ts';
import type { Controller } from '../runtime/controller.ts';
import { onChange } from '../runtime/controller.ts';
import { Runner } from '../runtime/runner.ts';
import { sweepOver } from '../runtime/sweep.ts';
import { scheduleController } from '../schedules/controller.ts';
import { vaultController } from '../secrets/vault.ts';
import { groupController, serviceController, unplacedController } from '../services/orchestrator/controllers.ts';
import { stackIndexController } from '../services/stack-index.ts';
import { probeController } from '../system/probe-controller.ts';
import { dispatchController } from '../tasks/dispatcher.ts';
import { rebalanceController } from '../upkeep/auto-rebalance.ts';
import { drainController } from '../upkeep/drain.ts';
import { volumeController } from '../volumes/controller.ts';
import type { AppContext } from './context.ts';

const controllers: Controller<AppContext>[] = [
  livenessController,
  serviceController,
  groupController,
  unplacedController,
  dispatchController,
  nodeController,
  drainController,
  rebalanceController,
  volumeController,
  networkController,
  announceController,
  peerController,
  directoryController,
  vaultController,
  stackController,
  stackIndexController,
  scheduleController,
  autoscaleController,
  alertsController,
  deliveryController,
  probeController,
  lagController,
];

const onRestore = onChange(clusters, (before, after) =>
  before && after && after.epoch !== before.epoch ? [{ everything: true }] : [],
);

export const sweepController = sweepOver(controllers, [onRestore]);

export const runner = new Runner<AppContext>([...controllers, sweepController]);
