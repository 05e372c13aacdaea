import type { VNode } from 'preact';
import { useRoute } from 'preact-iso/router';
import type { TaskSummary } from '../../../core/protocol/summaries/services.ts';
import { path } from '../../api/client.ts';
import { useRead } from '../../api/queries.ts';
import { Loaded } from '../../components/loaded.tsx';
import { Card, Facts, Page } from '../../components/page.tsx';
import { Problems } from '../../components/problems.tsx';
import { TabViews } from '../../components/tab-views.tsx';
import { TaskStateBadge } from '../../components/task-state.tsx';
import { Ago } from '../../components/time.tsx';
import { Logs } from '../logs/logs.tsx';
import { ImageName } from '../services/parts.tsx';
import { Terminal } from '../terminal/terminal.tsx';
import { Usage } from '../usage/usage.tsx';

const Overview = ({ task }: { task: TaskSummary }): VNode => (
  <>
    <Problems problems={task.Diagnosis.Problems.map((problem) => ({ ...problem, Task: undefined }))} />
    <Card title="Details">
      <Facts
        facts={[
          ['In this state since', <Ago at={task.Since} />],
          ['Desired state', task.DesiredState],
          ['Exit code', task.ExitCode],
          ['Node', task.Node && <a href={path`/ui/nodes/${task.Node.ID}`}>{task.Node.Name}</a>],
          ['Image', task.Image && <ImageName image={task.Image} />],
          ['Addresses', task.Addresses.join(', ')],
          ['Created', <Ago at={task.CreatedAt} />],
          ['Created by', task.Reason],
          ['Container', task.ContainerID && <code title={task.ContainerID}>{task.ContainerID.slice(0, 12)}</code>],
          ['ID', <code>{task.ID}</code>],
        ]}
      />
    </Card>
    {task.State === 'running' && <Usage address={path`/starling/summaries/tasks/${task.ID}/usage`} />}
  </>
);

export function TaskPage(): VNode {
  const { id = '' } = useRoute().params;
  const query = useRead<TaskSummary>(path`/starling/summaries/tasks/${id}`);
  const { data } = query;
  return (
    <Page
      key={id}
      title={data?.Name ?? 'Task'}
      parent={data && { title: data.Service.Name, href: path`/ui/services/${data.Service.Name}/tasks` }}
      state={data && !query.error && <TaskStateBadge state={data.State} />}
    >
      <Loaded query={query}>
        {(task) => (
          <TabViews
            base={path`/ui/tasks/${id}`}
            tabs={[
              { title: 'Overview', view: <Overview task={task} /> },
              { title: 'Logs', needs: 'logs.read', view: <Logs service={task.Service.ID} task={task.ID} /> },
              { title: 'Terminal', needs: 'task.exec', view: <Terminal task={task.ID} /> },
            ]}
          />
        )}
      </Loaded>
    </Page>
  );
}
