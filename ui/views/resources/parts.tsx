import './resources.css';
import type { ComponentChildren, VNode } from 'preact';
import { useLocation, useRoute } from 'preact-iso/router';
import type { Paged } from '../../../core/protocol/pages.ts';
import type { ResourceKind, ResourceSummary, ResourceUser } from '../../../core/protocol/summaries/resources.ts';
import { call, path } from '../../api/client.ts';
import { useRead } from '../../api/queries.ts';
import { Action } from '../../components/action.tsx';
import { pairsOf } from '../../components/labels.tsx';
import { Loaded } from '../../components/loaded.tsx';
import { Card, Facts, Page } from '../../components/page.tsx';
import { PagedList } from '../../components/paged-list.tsx';
import { type Column, Table } from '../../components/table.tsx';
import { Ago } from '../../components/time.tsx';

/** These change seldom, and each read lists the services. */
export const SLOW_POLL_MS = 15_000;

const TITLES = { network: 'Networks', volume: 'Volumes', secret: 'Secrets', config: 'Configs' };

const stackOf = ({ Stack }: ResourceSummary): ComponentChildren =>
  Stack && <a href={path`/ui/stacks/${Stack}`}>{Stack}</a>;
const linkTo = ({ Kind, Name }: ResourceUser): VNode => <a href={path`/ui/${Kind}s/${Name}`}>{Name}</a>;

function usersOf({ UsedBy, UserCount }: ResourceSummary): VNode {
  if (UserCount === 0) return <span class="muted">Nothing</span>;
  return (
    <span class="row resource-users">
      {UsedBy.map(linkTo)}
      {UserCount > UsedBy.length && <span class="muted">and {UserCount - UsedBy.length} more</span>}
    </span>
  );
}

export function ResourceList(props: { kind: ResourceKind; columns?: Column<ResourceSummary>[] }): VNode {
  const { kind } = props;
  const columns: Column<ResourceSummary>[] = [
    { title: 'Name', cell: ({ ID, Name }) => <a href={path`/ui/${kind}s/${ID}`}>{Name}</a> },
    { title: 'Stack', cell: stackOf },
    ...(props.columns ?? []),
    { title: 'Used by', cell: usersOf },
    { title: 'Created', cell: ({ CreatedAt }) => <Ago at={CreatedAt} /> },
  ];
  const none = (
    <>
      No {kind}s yet. A stack makes its own, and so does <code>docker {kind} create</code>.
    </>
  );
  return (
    <Page title={TITLES[kind]}>
      <PagedList<Paged<ResourceSummary>>
        noun={`${kind}s`}
        address={`/starling/summaries/${kind}s`}
        everyMs={SLOW_POLL_MS}
      >
        {({ Rows }, isSearch) => (
          <Table
            label={TITLES[kind]}
            columns={columns}
            rows={Rows}
            keyOf={({ ID }) => ID}
            empty={isSearch ? `No ${kind} matches.` : none}
          />
        )}
      </PagedList>
    </Page>
  );
}

interface ResourcePageProps<Inspected> {
  kind: ResourceKind;
  /** What is lost with it. */
  loss: string;
  labelsOf: (inspected: Inspected) => Record<string, string> | null | undefined;
  factsOf: (inspected: Inspected) => [string, ComponentChildren][];
  children?: (inspected: Inspected) => ComponentChildren;
}

export function ResourcePage<Inspected>({
  kind,
  loss,
  labelsOf,
  factsOf,
  children,
}: ResourcePageProps<Inspected>): VNode {
  const { id = '' } = useRoute().params;
  const { route } = useLocation();
  const summary = useRead<ResourceSummary>(path`/starling/summaries/${kind}s/${id}`, SLOW_POLL_MS);
  const inspected = useRead<Inspected>(path`/${kind}s/${id}`, SLOW_POLL_MS);
  const parent = { title: TITLES[kind], href: `/ui/${kind}s` };
  const shown = summary.data;
  // By ID, so that another that has since taken the name is left alone.
  const remove = (): Promise<void> => call('DELETE', path`/${kind}s/${shown?.ID}`).then(() => route(parent.href));
  const actions = shown?.IsRemovable && (
    <Action
      needs={`${kind}.remove`}
      label="Remove"
      title={`Remove ${kind} ${shown.Name}?`}
      isDestructive
      submit={remove}
    >
      <p>{loss} This cannot be undone.</p>
    </Action>
  );
  return (
    <Page title={shown?.Name ?? id} parent={parent} actions={actions}>
      <Loaded query={summary}>
        {(resource) => (
          <Loaded query={inspected}>
            {(details) => (
              <>
                <Card title="Details">
                  <Facts
                    facts={[
                      ['Stack', stackOf(resource)],
                      ['Created', <Ago key="created" at={resource.CreatedAt} />],
                      ['Driver', resource.Driver],
                      ['ID', <code key="id">{resource.ID}</code>],
                      ...factsOf(details),
                      ['Labels', pairsOf(labelsOf(details))],
                    ]}
                  />
                </Card>
                <Card title="Used by">{usersOf(resource)}</Card>
                {children?.(details)}
              </>
            )}
          </Loaded>
        )}
      </Loaded>
    </Page>
  );
}
