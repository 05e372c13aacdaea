import { isDefined } from '../core/util/collections.ts';
import type { Executor } from './contracts/executor.ts';
import type { Module, NodeContext } from './contracts/module.ts';
import { type CsiPorts, csiModule } from './csi/module.ts';
import { type CallPorts, containerCallsModule } from './docker/calls/module.ts';
import { type ManagerSocketPorts, managerSocketModule } from './manager-socket/module.ts';
import type { Meter } from './metrics/meter.ts';
import { Metrics } from './metrics/module.ts';
import type { DataPlane } from './network/data-plane.ts';
import { networkModule } from './network/module.ts';
import { type PortForwardPorts, portForwardModule } from './port-forward/module.ts';
import { requestsModule } from './requests/module.ts';
import type { OpenReceiver } from './session/mailbox.ts';
import { Session } from './session/session.ts';
import { tunnelsModule } from './tunnels/module.ts';
import type { TunnelLink } from './tunnels/wire.ts';
import { workerModule } from './worker/module.ts';

/** What does the modules' I/O. A module whose port is absent is left out. */
export interface ModulePorts {
  openExecutor(node: NodeContext): Executor;
  openReceiver: OpenReceiver;
  dataPlane?: DataPlane;
  csi?: CsiPorts;
  portForward?: PortForwardPorts;
  meter?: Meter;
  managerSocket?: ManagerSocketPorts;
  tunnelLink?: TunnelLink;
  containerCalls?: CallPorts;
}

/** The order is also that of a task's dependencies. Those that have any are restored before the worker. */
export function modulesOf(node: NodeContext, ports: ModulePorts): Module[] {
  const executor = ports.openExecutor(node);
  const worker = workerModule(node, executor);
  return [
    ports.dataPlane && networkModule(node, ports.dataPlane),
    executor,
    ports.csi && csiModule(node, ports.csi),
    ports.managerSocket && managerSocketModule(node, ports.managerSocket),
    worker,
    ports.portForward && portForwardModule(ports.portForward, worker),
    ports.meter && new Metrics(node.sessionScope, ports.meter, worker),
    requestsModule(node, worker, executor),
    ports.containerCalls && containerCallsModule(worker, ports.containerCalls),
    ports.tunnelLink && tunnelsModule(node, ports.tunnelLink),
    new Session(node.sessionScope, { ...node, worker, openReceiver: ports.openReceiver }),
  ].filter(isDefined);
}
