import type { VNode } from 'preact';
import type { Paged } from '../../../core/protocol/pages.ts';
import type { ServiceRow } from '../../../core/protocol/summaries/services.ts';
import { path } from '../../api/client.ts';
import { Page } from '../../components/page.tsx';
import { PagedList } from '../../components/paged-list.tsx';
import { type Column, Table } from '../../components/table.tsx';
import { Filter, useFilter } from './filter.tsx';
import { HealthBadge, ImageName, Ports } from './parts.tsx';

const COLUMNS: Column<ServiceRow>[] = [
  { title: 'Service', cell: ({ Name }) => <a href={path`/ui/services/${Name}`}>{Name}</a> },
  {
    title: 'State',
    cell: ({ Health, Cause }) => (
      <div class="stacked">
        <HealthBadge health={Health} />
        {Cause && <p class="remark">{Cause}</p>}
      </div>
    ),
  },
  {
    title: 'Tasks',
    cell: ({ State, Mode }) => (
      <>
        <p class="unbroken">{State}</p>
        {Mode !== 'replicated' && <p class="remark">{Mode.replace('-', ' ')}</p>}
      </>
    ),
  },
  { title: 'Image', cell: ({ Image }) => <ImageName image={Image} /> },
  { title: 'Ports', cell: (row) => row.Ports.length > 0 && <Ports ports={row.Ports} /> },
];

/** Those that fail come first. */
export function ServiceTable({ stack }: { stack?: string }): VNode {
  const failing = useFilter('failing');
  const emptyText = (isSearch: boolean): VNode | string => {
    if (isSearch) return 'No service matches.';
    if (failing) return 'No service is failing.';
    if (stack) return 'No service belongs to a stack of this name.';
    return (
      <>
        There are no services yet. Start some with <code>starling deploy</code> or <code>docker service create</code>.
      </>
    );
  };
  return (
    <PagedList<Paged<ServiceRow>>
      noun="services"
      address="/starling/summaries/services"
      query={{ stack, failing }}
      filters={<Filter name="failing" label="Only failing" />}
    >
      {({ Rows }, isSearch) => (
        <Table label="Services" columns={COLUMNS} rows={Rows} keyOf={({ ID }) => ID} empty={emptyText(isSearch)} />
      )}
    </PagedList>
  );
}

export const ServicesPage = (): VNode => (
  <Page title="Services">
    <ServiceTable />
  </Page>
);
