import type { GenericResource } from '../../../core/engine/scalars.ts';
import type { TaskTemplate } from '../../../core/engine/service-spec.ts';
import type { Findings } from './findings.ts';
import type { Service } from './project.ts';
import { unlessEmpty } from './values.ts';

const DEFAULT_CPU_PERIOD = 100_000;
const GPU_KIND = 'NVIDIA-GPU';

/** Compose has refused a limit that is given both inside and outside `deploy` with two values. */
export function resources(service: Service, findings: Findings): TaskTemplate['Resources'] {
  const { limits, reservations } = service.deploy?.resources ?? {};
  const { cpu_quota = 0, cpu_period = DEFAULT_CPU_PERIOD } = service;
  const cpus = limits?.cpus ?? service.cpus;
  if (cpus && cpu_quota > 0) findings.at('cpu_quota').refuse('clashes with cpus; keep one');
  const Limits = {
    NanoCPUs: cpu_quota > 0 ? Math.round((cpu_quota / cpu_period) * 1e9) : cpus,
    MemoryBytes: limits?.memory ?? service.mem_limit,
    Pids: limits?.pids ?? service.pids_limit,
  };
  const generic = (reservations?.generic_resources ?? []).map(({ discrete_resource_spec: resource }) => ({
    DiscreteResourceSpec: { Kind: resource?.kind, Value: resource?.value },
  }));
  const Reservations = {
    NanoCPUs: reservations?.cpus,
    MemoryBytes: reservations?.memory ?? service.mem_reservation,
    GenericResources: unlessEmpty([
      ...generic,
      ...gpus(service.gpus, findings.at('gpus')),
      ...gpus(reservations?.devices, findings.at('deploy', 'resources', 'reservations', 'devices')),
    ]),
  };
  return {
    Limits: limits ? Limits : unlessEmpty(Limits),
    Reservations: reservations ? Reservations : unlessEmpty(Reservations),
    SwapBytes: swapBytes(service.memswap_limit, Limits.MemoryBytes, findings.at('memswap_limit')),
    MemorySwappiness: service.mem_swappiness,
  };
}

/** Compose counts memory and swap together, and a spec counts the swap alone. */
function swapBytes(total: number | undefined, memory: number | undefined, findings: Findings): number | undefined {
  if (total === undefined) return undefined;
  if (memory && total === -1) return total;
  return memory && total >= memory ? total - memory : findings.refuse('needs a mem_limit that is no larger');
}

function gpus(requests: Service['gpus'] = [], findings: Findings): GenericResource[] {
  return requests.map(({ capabilities = ['gpu'], driver, count = -1 }, at) => {
    if (!capabilities.includes('gpu') && driver !== 'nvidia') {
      findings.at(at).refuse('only GPUs can be reserved; list another device under devices, or use generic_resources');
    } else if (count < 0) {
      findings.at(at).warn('each task reserves one GPU, not all that its node has; give a count for more');
    }
    return { DiscreteResourceSpec: { Kind: GPU_KIND, Value: Math.max(count, 1) } };
  });
}
