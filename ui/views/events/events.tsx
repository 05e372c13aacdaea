import type { VNode } from 'preact';
import { useLocation } from 'preact-iso/router';
import { withQuery } from '../../api/client.ts';
import { Page } from '../../components/page.tsx';
import { EventTable } from './event-table.tsx';

const SHOWN = 100;
const TYPES = ['service', 'task', 'node', 'network', 'secret', 'config'];

export function Events(): VNode {
  const { path, query, route } = useLocation();
  const { type = '', search = '' } = query;
  const filter = (change: Record<string, string>): void => route(withQuery(path, { ...query, ...change }), true);
  return (
    <Page title="Events">
      <div class="row">
        <input
          type="search"
          aria-label="Search events"
          placeholder="Search events"
          value={search}
          onInput={({ currentTarget }) => filter({ search: currentTarget.value })}
        />
        <select aria-label="Type" value={type} onChange={({ currentTarget }) => filter({ type: currentTarget.value })}>
          <option value="">All but tasks</option>
          {TYPES.map((each) => (
            <option key={each} value={each}>
              Only {each}s
            </option>
          ))}
        </select>
      </div>
      <EventTable limit={SHOWN} type={type} search={search} />
      <p class="muted">
        The latest {SHOWN} are shown. <code>docker events --since 24h</code> lists all that are kept.
      </p>
    </Page>
  );
}
