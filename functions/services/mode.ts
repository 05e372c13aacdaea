import type { ServiceSpec } from '../../core/engine/service-spec.ts';
import type { Mode } from './records.ts';

export function modeOf({ Mode = {} }: ServiceSpec): Mode {
  if (Mode.Global) return 'global';
  if (Mode.ReplicatedJob) return 'replicated-job';
  return Mode.GlobalJob ? 'global-job' : 'replicated';
}

export const isJob = (mode: Mode): boolean => mode === 'replicated-job' || mode === 'global-job';
export const isGlobal = (mode: Mode): boolean => mode === 'global' || mode === 'global-job';
