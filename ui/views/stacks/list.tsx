import type { VNode } from 'preact';
import type { Paged } from '../../../core/protocol/pages.ts';
import type { StackRow } from '../../../core/protocol/summaries/services.ts';
import { path } from '../../api/client.ts';
import { Page } from '../../components/page.tsx';
import { PagedList } from '../../components/paged-list.tsx';
import { type Column, Table } from '../../components/table.tsx';
import { Ago } from '../../components/time.tsx';
import { HealthBadge } from '../services/parts.tsx';
import { OutcomeBadge } from './outcome.tsx';

function lastRelease({ Name, LastRelease: last }: StackRow): VNode {
  if (!last) return <span class="muted">None kept</span>;
  return (
    <div class="row">
      <a href={path`/ui/stacks/${Name}/releases/${last.Number}`}>Release {last.Number}</a>
      <OutcomeBadge outcome={last.Outcome} />
      <span class="muted">
        <Ago at={last.CreatedAt} /> by {last.Token}
      </span>
    </div>
  );
}

const COLUMNS: Column<StackRow>[] = [
  { title: 'Stack', cell: ({ Name }) => <a href={path`/ui/stacks/${Name}`}>{Name}</a> },
  { title: 'State', cell: ({ Health }) => <HealthBadge health={Health} /> },
  { title: 'Services', cell: ({ Services, Failing }) => (Failing > 0 ? `${Services} (${Failing} failing)` : Services) },
  { title: 'Tasks', cell: ({ RunningTasks }) => `${RunningTasks} running` },
  { title: 'Last release', cell: lastRelease },
];

const NONE = (
  <>
    There are no stacks yet. Deploy a Compose file with <code>starling deploy</code>.
  </>
);

export const StacksPage = (): VNode => (
  <Page title="Stacks">
    <PagedList<Paged<StackRow>> noun="stacks" address="/starling/summaries/stacks">
      {({ Rows }, isSearch) => (
        <Table
          label="Stacks"
          columns={COLUMNS}
          rows={Rows}
          keyOf={({ Name }) => Name}
          empty={isSearch ? 'No stack matches.' : NONE}
        />
      )}
    </PagedList>
  </Page>
);
