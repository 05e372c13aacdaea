import type { CallGrant, CallResult, ControllerCall, VolumeCall } from '../../core/protocol/volumes.ts';
import { messageOf } from '../../core/util/log.ts';
import { insist, type Scope } from '../runtime/scope.ts';
import { fitToShow, type Plugin, PluginRefusal, type Profile } from './client/plugin.ts';
import type { Plugins } from './plugins.ts';

/** By then the call has long been given to another node. */
const GIVE_UP_AFTER_MS = 5 * 60_000;

export interface CallPorts {
  claimCall(call: VolumeCall): Promise<CallGrant>;
  finishCall(call: VolumeCall, result: CallResult): Promise<void>;
}

/** Makes the calls to plugins' controller services that the control plane assigns to this node. */
export class ControllerCalls {
  readonly #scope: Scope;
  readonly #plugins: Plugins;
  readonly #controlPlane: CallPorts;
  readonly #underWay = new Set<string>();

  constructor(scope: Scope, plugins: Plugins, controlPlane: CallPorts) {
    this.#scope = scope;
    this.#plugins = plugins;
    this.#controlPlane = controlPlane;
  }

  /** It never rejects: a call that comes to nothing is made again when its deadline has passed. */
  async take(named: VolumeCall): Promise<void> {
    const key = `${named.volumeId}/${named.callId}`;
    if (this.#underWay.has(key)) return;
    this.#underWay.add(key);
    try {
      const result = await this.#make(named);
      if (result !== undefined)
        await this.#insist('report a volume call', () => this.#controlPlane.finishCall(named, result));
    } catch (error) {
      this.#scope.log.debug({ volume: named.volumeId, reason: messageOf(error) }, 'gave up on a volume call');
    } finally {
      this.#underWay.delete(key);
    }
  }

  async #make(named: VolumeCall): Promise<CallResult | undefined> {
    const { clock, log } = this.#scope;
    const { askedAt, call, startWithinMs } = await this.#insist('ask for a volume call', async () => ({
      askedAt: clock.now(),
      ...(await this.#controlPlane.claimCall(named)),
    }));
    if (call === undefined) return undefined;
    const fields = { volume: named.volumeId, method: call.method };
    try {
      const { plugin, profile } = await this.#plugins.reach(call.driver);
      const waitedMs = clock.now() - askedAt;
      // A clock that was set back says nothing about how long it has been.
      if (waitedMs < 0 || waitedMs >= startWithinMs) {
        log.warn(fields, 'the time for a volume call ran out before the call could start');
        return undefined;
      }
      return await this.#plugins.call((signal) => perform(plugin, profile, call, signal));
    } catch (cause) {
      const error = fitToShow(messageOf(cause), call.secrets);
      if (!this.#scope.signal.aborted) log.warn({ ...fields, reason: error }, 'a volume call failed');
      return { error, refused: cause instanceof PluginRefusal };
    }
  }

  #insist<T>(purpose: string, work: () => Promise<T>): Promise<T> {
    return insist(this.#scope, purpose, work, { forMs: GIVE_UP_AFTER_MS });
  }
}

/** Leaves out the calls, and the parts of calls, that the plugin has not said it takes. */
async function perform(
  plugin: Plugin,
  { controller, isNodeHalf, hasTopology }: Profile,
  call: ControllerCall,
  signal: AbortSignal,
): Promise<CallResult> {
  if (isNodeHalf) throw new Error("this node does not run the plugin's controller");
  switch (call.method) {
    case 'create':
      return {
        created: controller?.creates
          ? await plugin.create(hasTopology ? call : { ...call, requisite: [], preferred: [] }, signal)
          : { volumeId: call.name, capacityBytes: 0, volumeContext: call.parameters, accessibleTopology: [] },
      };
    case 'delete':
      if (controller?.creates) await plugin.delete(call, signal);
      return {};
    case 'publish':
      return {
        publishContext: controller?.attaches
          ? await plugin.attach({ ...call, readOnly: call.readOnly && controller.attachesReadOnly }, signal)
          : {},
      };
    case 'unpublish':
      if (controller?.attaches) await plugin.detach(call, signal);
      return {};
  }
}
