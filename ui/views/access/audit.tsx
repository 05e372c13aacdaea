import './audit.css';
import type { VNode } from 'preact';
import { useLocation } from 'preact-iso/router';
import type { AuditEntry, AuditPage, Outcome } from '../../../core/protocol/audit.ts';
import { withQuery } from '../../api/client.ts';
import { useRead } from '../../api/queries.ts';
import { Badge, type Tone } from '../../components/badge.tsx';
import { Loaded } from '../../components/loaded.tsx';
import { Page } from '../../components/page.tsx';
import { type Column, Table } from '../../components/table.tsx';

const PAGE = 50;
const EVERY_MS = 30_000;
const TONES: Record<Outcome, Tone> = {
  ok: 'good',
  started: 'busy',
  partial: 'warning',
  failed: 'bad',
  refused: 'warning',
};
const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: 'short', timeStyle: 'medium' });
const FILTERS = [
  { name: 'token', title: 'Token', kind: {} },
  { name: 'stack', title: 'Stack', kind: {} },
  { name: 'since', title: 'From', kind: { type: 'date' } },
  { name: 'until', title: 'To', kind: { type: 'date' } },
] as const;

const COLUMNS: Column<AuditEntry>[] = [
  { title: 'Time', cell: ({ Time }) => <time dateTime={Time}>{MOMENT.format(new Date(Time))}</time> },
  { title: 'Token', cell: ({ Token }) => Token },
  { title: 'Action', cell: ({ Action, Route }) => <code title={Route}>{Action}</code> },
  { title: 'Object', cell: (entry) => (entry.Count ? `${entry.Count} more calls in this hour` : entry.Object) },
  { title: 'Stack', cell: ({ Stack }) => Stack },
  { title: 'Outcome', cell: ({ Outcome }) => <Badge tone={TONES[Outcome]}>{Outcome}</Badge> },
  { title: 'Address', cell: ({ Address }) => Address },
];

/** Days are the reader's own. */
const msAt = (day: string | undefined, time: string): number | undefined =>
  day ? Date.parse(`${day}T${time}`) : undefined;

export function Audit(): VNode {
  const { path, query, route } = useLocation();
  const { token, stack, after } = query;
  const [since, until] = [msAt(query.since, '00:00'), msAt(query.until, '23:59:59.999')];
  const address = withQuery('/starling/audit', { token, stack, since, until, after, limit: PAGE });
  const page = useRead<AuditPage>(address, !after && EVERY_MS);
  return (
    <Page title="Audit">
      <form
        key={withQuery('', { token, stack, since, until })}
        class="audit-filters"
        onSubmit={(event) => {
          event.preventDefault();
          const given = [...new FormData(event.currentTarget)].map(([name, value]) => [name, String(value).trim()]);
          route(withQuery(path, Object.fromEntries(given)));
        }}
      >
        {FILTERS.map(({ name, title, kind }) => (
          <label key={name}>
            {title}
            <input name={name} {...kind} defaultValue={query[name]} autocapitalize="off" />
          </label>
        ))}
        <button type="submit">Filter</button>
      </form>
      <Loaded query={page}>
        {({ Entries, Next }) => (
          <>
            <Table
              label="Audit trail"
              columns={COLUMNS}
              rows={Entries}
              keyOf={(entry) => String(Entries.indexOf(entry))}
              empty={
                Next ? 'Nothing matches in this stretch of the trail. An older one may have more.' : 'No records match.'
              }
            />
            {(after || Next) && (
              <nav class="pager" aria-label="Pages of the trail">
                {after && (
                  <a class="button" href={withQuery(path, { ...query, after: undefined })}>
                    Newest
                  </a>
                )}
                {Next && (
                  <a class="button" href={withQuery(path, { ...query, after: Next })}>
                    Older
                  </a>
                )}
              </nav>
            )}
          </>
        )}
      </Loaded>
    </Page>
  );
}
