import type { VNode } from 'preact';
import { useLocation } from 'preact-iso/router';
import type { TaskPage, TaskRow } from '../../../core/protocol/summaries/services.ts';
import { path, withQuery } from '../../api/client.ts';
import { useRead } from '../../api/queries.ts';
import { Loaded } from '../../components/loaded.tsx';
import { type Column, Table } from '../../components/table.tsx';
import { TaskStateBadge } from '../../components/task-state.tsx';
import { Ago } from '../../components/time.tsx';
import { Filter, useFilter } from './filter.tsx';
import { ImageName } from './parts.tsx';

const COLUMNS: Column<TaskRow>[] = [
  { title: 'Task', cell: ({ ID, Name }) => <a href={path`/ui/tasks/${ID}`}>{Name}</a> },
  {
    title: 'State',
    cell: ({ State, Problem }) => (
      <div class="stacked">
        <TaskStateBadge state={State} />
        {Problem && <p class="remark">{Problem.Cause}</p>}
      </div>
    ),
  },
  { title: 'Since', cell: ({ Since }) => <Ago at={Since} /> },
  { title: 'Node', cell: ({ Node }) => Node && <a href={path`/ui/nodes/${Node.ID}`}>{Node.Name}</a> },
  { title: 'Image', cell: ({ Image }) => <ImageName image={Image} /> },
];

function Pager({ Page, Pages }: TaskPage): VNode {
  const { path: here, query, route } = useLocation();
  const hrefOf = (page: number | string): string => withQuery(here, { ...query, page });
  return (
    <nav class="pager" aria-label="Pages of tasks">
      <select aria-label="Page" value={Page} onChange={(event) => route(hrefOf(event.currentTarget.value))}>
        {Array.from({ length: Pages }, (_, at) => (
          <option key={at} value={at + 1}>{`Page ${at + 1} of ${Pages}`}</option>
        ))}
      </select>
      {Page > 1 && (
        <a class="button" href={hrefOf(Page - 1)}>
          Previous
        </a>
      )}
      {Page < Pages && (
        <a class="button" href={hrefOf(Page + 1)}>
          Next
        </a>
      )}
    </nav>
  );
}

export function Tasks({ service, everyMs }: { service: string; everyMs: number }): VNode {
  const query = { page: useLocation().query.page, short: useFilter('short'), history: useFilter('history') };
  const tasks = useRead<TaskPage>(withQuery(path`/starling/summaries/services/${service}/tasks`, query), everyMs);
  const empty = query.short ? 'Every slot has a task that runs or has completed.' : 'The service has no tasks now.';
  return (
    <>
      <div class="row">
        <Filter name="short" label="Only slots that are down" />
        <Filter name="history" label="Include earlier tasks" />
      </div>
      <Loaded query={tasks}>
        {(page) => (
          <>
            <Table label="Tasks" columns={COLUMNS} rows={page.Rows} keyOf={({ ID }) => ID} empty={empty} />
            {page.Pages > 1 && <Pager {...page} />}
          </>
        )}
      </Loaded>
    </>
  );
}
