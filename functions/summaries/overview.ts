import { type ClusterStatus, hasError } from '../../core/protocol/diagnosis.ts';
import type { Overview } from '../../core/protocol/summaries/cluster.ts';

const DIAGNOSES_SHOWN = 10;

export function overviewOf({ Schedules: _, Diagnoses, ...status }: ClusterStatus): Overview {
  return {
    ...status,
    Diagnoses: Diagnoses.slice(0, DIAGNOSES_SHOWN),
    Failing: Diagnoses.filter(({ Problems }) => hasError(Problems)).length,
    Omitted: Math.max(0, Diagnoses.length - DIAGNOSES_SHOWN),
  };
}
