import type { UseQueryResult } from '@tanstack/preact-query';
import { CircleAlert, LoaderCircle } from 'lucide-preact';
import type { ComponentChildren, VNode } from 'preact';
import { isOutage } from '../api/client.ts';
import { Prose } from './problems.tsx';

export const Empty = ({ children }: { children: ComponentChildren }): VNode => <p class="empty">{children}</p>;

export const Loading = (): VNode => (
  <p class="empty" role="status">
    <LoaderCircle class="spin" /> Loading…
  </p>
);

export const Failure = ({ error }: { error: Error }): VNode => (
  <p class="notice bad" role="alert">
    <CircleAlert />
    <span>{error instanceof TypeError ? 'The control plane did not answer.' : <Prose text={error.message} />}</span>
  </p>
);

/** Data outlasts an outage, which the banner tells of. It does not outlast a refusal, such as that it has gone. */
export function Loaded<T>(props: {
  query: UseQueryResult<T>;
  children: (data: T) => ComponentChildren;
}): ComponentChildren {
  const { data, error } = props.query;
  if (error && (data === undefined || !isOutage(error))) return <Failure error={error} />;
  return data === undefined ? <Loading /> : props.children(data);
}
