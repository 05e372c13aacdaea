import { ApiError } from '../http/errors.ts';

/** What only a caller with no scope may do. */
export type Right =
  | 'host.mount'
  | 'host.device'
  | 'host.namespace'
  | 'host.privilege'
  | 'host.plugin'
  | 'host.log'
  | 'cluster.network'
  | 'label.reserved'
  | 'stack.other'
  | 'field.unlisted';

export interface Refusal {
  field: string;
  right: Right;
  /** What would be allowed. It never quotes a value that could be a credential. */
  advice?: string | undefined;
}

const MOST_SHOWN = 10;

export const explain = ({ field, right, advice }: Refusal): string =>
  `${field} needs the right ${right}, which this token lacks${advice ? ` (${advice})` : ''}`;

/** Throws one 403 for all of them, if there are any. */
export function refuse(reasons: string[]): void {
  if (reasons.length === 0) return;
  const more = reasons.length > MOST_SHOWN ? [`and ${reasons.length - MOST_SHOWN} more`] : [];
  throw new ApiError(403, [...reasons.slice(0, MOST_SHOWN), ...more].join('; '));
}
