import type { ComponentChildren, VNode } from 'preact';
import { useLocation } from 'preact-iso/router';
import type { Paged } from '../../core/protocol/pages.ts';
import { withQuery } from '../api/client.ts';
import { useRead } from '../api/queries.ts';
import { Loaded } from './loaded.tsx';

interface PagedListProps<Reply> {
  /** In the plural. */
  noun: string;
  /** A route that takes a `PageQuery`. */
  address: string;
  query?: Record<string, string | number | undefined>;
  everyMs?: number;
  /** More controls, beside the search. */
  filters?: ComponentChildren;
  children: (page: Reply, isSearch: boolean) => ComponentChildren;
}

/** A list that the server searches and pages. The search and the page are in the URL. */
export function PagedList<Reply extends Paged<unknown>>(props: PagedListProps<Reply>): VNode {
  const { path, query, route } = useLocation();
  const { search, offset } = query;
  const page = useRead<Reply>(withQuery(props.address, { ...props.query, search, offset }), props.everyMs);
  const hrefAt = (at: number): string => withQuery(path, { ...query, offset: at > 0 ? at : undefined });
  return (
    <>
      <div class="row">
        <input
          type="search"
          aria-label={`Search ${props.noun}`}
          placeholder={`Search ${props.noun}`}
          value={search ?? ''}
          onInput={({ currentTarget: { value } }) =>
            route(withQuery(path, { ...query, search: value, offset: undefined }), true)
          }
        />
        {props.filters}
      </div>
      <Loaded query={page}>
        {(reply) => (
          <>
            {props.children(reply, Boolean(search))}
            {reply.Total > reply.Limit && (
              <nav class="pager" aria-label={`Pages of ${props.noun}`}>
                <span class="muted">
                  {reply.Offset + 1}–{reply.Offset + reply.Rows.length} of {reply.Total.toLocaleString()}
                </span>
                {reply.Offset > 0 && (
                  <a class="button" href={hrefAt(reply.Offset - reply.Limit)}>
                    Previous
                  </a>
                )}
                {reply.Offset + reply.Limit < reply.Total && (
                  <a class="button" href={hrefAt(reply.Offset + reply.Limit)}>
                    Next
                  </a>
                )}
              </nav>
            )}
          </>
        )}
      </Loaded>
    </>
  );
}
