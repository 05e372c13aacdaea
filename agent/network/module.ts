import { LOCAL_INGRESS, NETWORK_DRIVER_OPTIONS } from '../../core/protocol/features.ts';
import { PROBE_REQUEST } from '../../core/protocol/network-check.ts';
import type { Module, NodeContext } from '../contracts/module.ts';
import { probeHandler } from './check/handler.ts';
import type { DataPlane } from './data-plane.ts';
import { NetworkDependency } from './dependency.ts';
import { Overlays } from './overlays.ts';

/** The node's part in overlay networks. */
export function networkModule(node: NodeContext, dataPlane: DataPlane): Module {
  const overlays = new Overlays(node.scope, { ...node, dataPlane });
  dataPlane.onDescriptionChange(node.descriptionChanged);
  return {
    restore: () => overlays.restore(),
    start: () => overlays.resume(),
    clear: () => overlays.clear(),
    stop: () => overlays.idle(),
    describe: async () => ({ Networking: await dataPlane.describe() }),
    features: [NETWORK_DRIVER_OPTIONS, LOCAL_INGRESS],
    requests: { [PROBE_REQUEST]: probeHandler(node.scope, overlays, dataPlane) },
    dependencies: [new NetworkDependency(overlays, node.scope.clock)],
    receive: (body) => overlays.receive(body),
    resync: () => overlays.resync(),
    heartbeatQuery: () => overlays.heartbeatQuery(),
    onHeartbeat: (reply) => overlays.compare(reply),
  };
}
