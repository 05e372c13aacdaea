import type { ServiceSpec } from '../../../core/engine/service-spec.ts';
import type { SimCluster } from './cluster.ts';
import { FakeMeter } from './meter.ts';

/** Aims each task at 50 thousandths of a core. */
export const autoscaled = (min: number, max: number) =>
  ({
    Labels: { 'starling.autoscale.min': `${min}`, 'starling.autoscale.max': `${max}`, 'starling.autoscale.cpu': '50' },
    TaskTemplate: { Resources: { Reservations: { NanoCPUs: 1e8 } } },
  }) satisfies ServiceSpec;

/** Work that each service's running tasks share evenly. Make it before the nodes. */
export class Load {
  /** In thousandths of a core, for each service. */
  milliCpus = 0;
  /** The IDs of the nodes that cannot measure their tasks, and since when. */
  readonly blind = new Map<string, number>();
  readonly #counters = new Map<string, { at: number; cpuMs: number }>();

  constructor(private readonly cluster: SimCluster) {
    cluster.meterOf = (node) => {
      const meter = new FakeMeter(cluster.clock);
      return { host: () => meter.host(), task: async ({ id }) => this.#read(node.id, id) };
    };
  }

  #read(nodeId: string, taskId: string) {
    if (this.blind.has(nodeId)) throw new Error('the engine is away');
    const running = this.cluster.running().map(({ task }) => task);
    const serviceId = running.find(({ id }) => id === taskId)?.spec.serviceId;
    const sharers = running.filter(({ spec }) => spec.serviceId === serviceId).length || 1;
    const at = this.cluster.clock.now();
    const last = this.#counters.get(taskId) ?? { at, cpuMs: 0 };
    const counter = { at, cpuMs: last.cpuMs + ((at - last.at) * this.milliCpus) / 1000 / sharers };
    this.#counters.set(taskId, counter);
    return { ...counter, memoryBytes: 2 ** 20 };
  }
}
