import type { VNode } from 'preact';
import { useLocation } from 'preact-iso/router';
import { withQuery } from '../../api/client.ts';

/** What to pass on to the server. */
export const useFilter = (name: string): 1 | undefined => (useLocation().query[name] ? 1 : undefined);

/** A switch that is kept in the URL. It leads back to a list's first page. */
export function Filter({ name, label }: { name: string; label: string }): VNode {
  const { path, query, route } = useLocation();
  const set = (isOn: boolean): void =>
    route(withQuery(path, { ...query, [name]: isOn ? 1 : undefined, offset: undefined, page: undefined }), true);
  return (
    <label class="row">
      <input type="checkbox" checked={Boolean(query[name])} onChange={(event) => set(event.currentTarget.checked)} />
      {label}
    </label>
  );
}
