import { VOLUME_CALL_REQUEST, VolumeCall } from '../../core/protocol/volumes.ts';
import type { Module, NodeContext } from '../contracts/module.ts';
import type { WatchPlugins } from './client/plugin.ts';
import { ControllerCalls } from './controller-calls.ts';
import { volumeDependency } from './engine-volumes.ts';
import { Plugins } from './plugins.ts';
import type { VolumeUsers } from './volume-keeper.ts';
import { VolumeManager } from './volume-manager.ts';

export interface CsiPorts {
  watchPlugins: WatchPlugins;
  users: VolumeUsers;
}

/** The node's side of cluster volumes: its plugins, its volumes and its share of controller calls. */
export function csiModule(node: NodeContext, { watchPlugins, users }: CsiPorts): Module {
  const { scope, store, controlPlane, descriptionChanged } = node;
  const plugins: Plugins = new Plugins(scope, { descriptionChanged, cameUp: (name) => volumes.pluginCameUp(name) });
  const report = controlPlane.reportVolume.bind(controlPlane);
  const volumes = new VolumeManager(scope, { plugins, users, store, report });
  const calls = new ControllerCalls(scope, plugins, controlPlane);
  // Before the start, so that a node joins with its plugins.
  plugins.watch(watchPlugins);

  return {
    restore: () => volumes.restore(),
    async clear() {
      if ((await volumes.clear()) || scope.signal.aborted) return;
      scope.log.warn({}, 'some cluster volumes are still mounted; mend their plugin and start the agent again');
    },
    stop: () => volumes.idle(),
    describe: async () => ({ CSIInfo: plugins.describe() }),
    // The call has a deadline of its own, and outlives the request that names it.
    requests: { [VOLUME_CALL_REQUEST]: async (params) => void calls.take(VolumeCall.parse(params)) },
    dependencies: [volumeDependency(volumes)],
    onAssignments: (complete) => volumes.assign(complete.volumes ?? []),
  };
}
