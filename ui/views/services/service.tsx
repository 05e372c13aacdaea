import type { VNode } from 'preact';
import { useRoute } from 'preact-iso/router';
import type { ServiceSummary } from '../../../core/protocol/summaries/services.ts';
import { path } from '../../api/client.ts';
import { POLL_MS, QUICK_POLL_MS, useRead } from '../../api/queries.ts';
import { Loaded } from '../../components/loaded.tsx';
import { Card, Page } from '../../components/page.tsx';
import { TabViews } from '../../components/tab-views.tsx';
import { Logs } from '../logs/logs.tsx';
import { ServiceActions } from './actions.tsx';
import { differences } from './differences.ts';
import { Overview } from './overview.tsx';
import { Changes, HealthBadge } from './parts.tsx';
import { Tasks } from './tasks.tsx';

const paceOf = (summary: ServiceSummary | undefined): number =>
  summary && ['short', 'updating', 'starting'].includes(summary.Health) ? QUICK_POLL_MS : POLL_MS;

function Spec({ summary: { Service } }: { summary: ServiceSummary }): VNode {
  const changes = Service.PreviousSpec ? differences(Service.PreviousSpec, Service.Spec) : [];
  return (
    <>
      {changes.length > 0 && (
        <Card title="Changed from the previous spec">
          <Changes changes={changes} />
        </Card>
      )}
      <Card title="Spec">
        <pre>{JSON.stringify(Service.Spec, null, 2)}</pre>
      </Card>
    </>
  );
}

export function ServicePage(): VNode {
  const { id = '' } = useRoute().params;
  const query = useRead<ServiceSummary>(path`/starling/summaries/services/${id}`, paceOf);
  const { data } = query;
  return (
    <Page
      key={id}
      title={data?.Name ?? id}
      parent={{ title: 'Services', href: '/ui/services' }}
      state={data && !query.error && <HealthBadge health={data.Health} />}
      actions={data && <ServiceActions summary={data} />}
    >
      <Loaded query={query}>
        {(summary) => (
          <TabViews
            base={path`/ui/services/${id}`}
            tabs={[
              { title: 'Overview', view: <Overview summary={summary} /> },
              { title: 'Tasks', view: <Tasks service={summary.ID} everyMs={paceOf(summary)} /> },
              { title: 'Logs', needs: 'logs.read', view: <Logs service={summary.ID} /> },
              { title: 'Spec', view: <Spec summary={summary} /> },
            ]}
          />
        )}
      </Loaded>
    </Page>
  );
}
