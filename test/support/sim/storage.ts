import { type CallOf, PluginRefusal } from '../../../agent/csi/client/plugin.ts';
import { unlessAborted } from '../../../agent/runtime/waiting.ts';
import { type Clock, sleep } from '../../../core/util/clock.ts';

export type Method =
  'probe' | 'create' | 'delete' | 'attach' | 'detach' | 'stage' | 'publish' | 'unpublish' | 'unstage';

export interface StoredVolume {
  /** Absent for one that no plugin created. */
  created?: CallOf<'create'>;
  /** These three hold the plugin's IDs of nodes. */
  attached: Set<string>;
  staged: Set<string>;
  published: Set<string>;
}

export interface RecordedCall {
  method: Method;
  /** The host name of the node whose plugin took the call. */
  host: string;
  volumeId: string;
  /** The whole call, secrets included. */
  request: object;
  at: number;
}

export interface Fault {
  /** Limits it to one node's plugin, by host name. */
  host?: string;
  /** Limits it to one volume, by the plugin's ID. */
  volumeId?: string;
  /** How many calls it lasts for. By default, until it is healed. */
  times?: number;
  /** The call takes effect first. */
  afterEffect?: boolean;
}

type Trouble = Fault & { method: Method; strike(signal: AbortSignal): Promise<unknown> };

/**
 * A storage system in memory, shared by the plugins of a simulated cluster. A volume's ID is `vol-NAME`. A call that
 * breaks CSI's order is refused and kept in `violations`, which fails the test when it ends.
 */
export class FakeStorage {
  readonly volumes = new Map<string, StoredVolume>();
  /** Every call but the probes, whether or not it succeeded. */
  readonly calls: RecordedCall[] = [];
  readonly violations: string[] = [];
  /** The plugin's IDs of nodes that may have a volume detached while it is still mounted there. */
  readonly unreachable = new Map<string, () => boolean>();
  #troubles: Trouble[] = [];

  constructor(readonly driver = 'disks') {}

  /** Each of these returns the function that heals it. `refused` is a final answer, as opposed to a timeout. */
  fail(method: Method, message: string, { refused, ...fault }: Fault & { refused?: boolean } = {}): () => void {
    return this.#add(method, fault, () => Promise.reject(new (refused ? PluginRefusal : Error)(message)));
  }

  /** A call that hangs never returns, even once the fault is healed. */
  hang(method: Method, fault: Fault = {}): () => void {
    return this.#add(method, fault, (signal) => unlessAborted(new Promise(() => {}), signal));
  }

  /** The call goes on after the delay, whether or not anyone still waits for it. */
  delay(method: Method, clock: Clock, delayMs: number, fault: Fault = {}): () => void {
    return this.#add(method, fault, () => sleep(clock, delayMs));
  }

  /** Runs something when the call comes. The call fails if that does. */
  on(method: Method, action: () => Promise<unknown>, fault: Fault = {}): () => void {
    return this.#add(method, fault, action);
  }

  heal(): void {
    this.#troubles = [];
  }

  /** The calls so far, as `stage n1`, for one volume or for all. */
  history(volumeId?: string): string[] {
    const calls = this.calls.filter((call) => volumeId === undefined || call.volumeId === volumeId);
    return calls.map(({ method, host }) => `${method} ${host}`);
  }

  /** For a volume that exists without having been created, as those of a plugin with no controller do. */
  volume(volumeId: string): StoredVolume {
    const volume = this.volumes.get(volumeId) ?? { attached: new Set(), staged: new Set(), published: new Set() };
    this.volumes.set(volumeId, volume);
    return volume;
  }

  require(isInOrder: boolean, violation: string): void {
    if (isInOrder) return;
    this.violations.push(violation);
    throw new PluginRefusal(violation);
  }

  async take<T>(call: RecordedCall, signal: AbortSignal, effect: () => T): Promise<T> {
    if (call.method !== 'probe') this.calls.push(call);
    const trouble = this.#troubles.find(
      ({ method, host = call.host, volumeId = call.volumeId, times }) =>
        method === call.method && host === call.host && volumeId === call.volumeId && times !== 0,
    );
    if (trouble?.times !== undefined) trouble.times--;
    if (trouble && !trouble.afterEffect) await trouble.strike(signal);
    const result = effect();
    if (trouble?.afterEffect) await trouble.strike(signal);
    return result;
  }

  #add(method: Method, fault: Fault, strike: Trouble['strike']): () => void {
    const trouble = { ...fault, method, strike };
    this.#troubles.push(trouble);
    return () => {
      this.#troubles = this.#troubles.filter((other) => other !== trouble);
    };
  }
}
