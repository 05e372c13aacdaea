import './nodes.css';
import type { VNode } from 'preact';
import { useRoute } from 'preact-iso/router';
import type { Paged } from '../../../core/protocol/pages.ts';
import type { NodeSummary, NodeTask } from '../../../core/protocol/summaries/cluster.ts';
import { formatBytes, formatCpus } from '../../../core/util/units.ts';
import { path } from '../../api/client.ts';
import { useRead } from '../../api/queries.ts';
import { Badge } from '../../components/badge.tsx';
import { pairsOf } from '../../components/labels.tsx';
import { Loaded } from '../../components/loaded.tsx';
import { Meter } from '../../components/meter.tsx';
import { Card, Facts, Page } from '../../components/page.tsx';
import { PagedList } from '../../components/paged-list.tsx';
import { Problems } from '../../components/problems.tsx';
import { type Column, Table } from '../../components/table.tsx';
import { TaskStateBadge } from '../../components/task-state.tsx';
import { Ago } from '../../components/time.tsx';
import { DrainProgress } from './drain.tsx';
import { useSeesMoves } from './moves.tsx';
import { NodeActions } from './node-actions.tsx';
import { NodeState } from './node-state.tsx';

const COLUMNS: Column<NodeTask>[] = [
  { title: 'Task', cell: ({ ID, Name }) => <a href={path`/ui/tasks/${ID}`}>{Name}</a> },
  {
    title: 'State',
    cell: ({ State, Phase }) =>
      Phase === 'lost' ? <Badge tone="warning">lost</Badge> : <TaskStateBadge state={State} />,
  },
  { title: 'Service', cell: ({ Service }) => <a href={path`/ui/services/${Service}`}>{Service}</a> },
  {
    title: 'Image',
    cell: ({ Image, Outdated }) => (
      <>
        <code>{Image.split('@')[0]}</code>
        {Outdated && ' (old version)'}
      </>
    ),
  },
  { title: 'Created', cell: ({ CreatedAt }) => <Ago at={CreatedAt} /> },
];

const Details = ({ node }: { node: NodeSummary }): VNode => (
  <Card title="Details">
    <Facts
      facts={[
        ['Role', node.Role],
        ['Address', node.Address],
        ['Platform', node.Platform],
        ['Joined', <Ago key="joined" at={node.JoinedAt} />],
        ['Agent', node.AgentVersion ?? 'first release'],
        ['Docker', node.EngineVersion],
        ['ID', <code key="id">{node.ID}</code>],
        ['Labels', pairsOf(node.Spec.Labels) ?? 'None'],
        ['Engine labels', pairsOf(node.EngineLabels)],
      ]}
    />
  </Card>
);

const Resources = ({ node: { NanoCPUs: cpu, MemoryBytes: memory, Disk } }: { node: NodeSummary }): VNode => (
  <Card title="Resources">
    {cpu.Used !== undefined && <Meter label="CPU used" value={cpu.Used} total={cpu.Total} format={formatCpus} />}
    <Meter label="CPU reserved" value={cpu.Reserved} total={cpu.Total} format={formatCpus} />
    {memory.Used !== undefined && (
      <Meter label="Memory used" value={memory.Used} total={memory.Total} format={formatBytes} />
    )}
    <Meter label="Memory reserved" value={memory.Reserved} total={memory.Total} format={formatBytes} />
    {Disk && <Meter label="Disk used" value={Disk.Used} total={Disk.Total} format={formatBytes} />}
    {memory.Used === undefined && <p class="muted">The node has not reported its usage lately.</p>}
  </Card>
);

const Tasks = ({ node }: { node: NodeSummary }): VNode => (
  <Card title="Tasks">
    <PagedList<Paged<NodeTask>> noun="tasks" address={path`/starling/summaries/nodes/${node.ID}/tasks`}>
      {({ Rows }, isSearch) => (
        <Table
          label="Tasks"
          columns={COLUMNS}
          rows={Rows}
          keyOf={({ ID }) => ID}
          empty={isSearch ? 'No task matches.' : 'No task is on this node.'}
        />
      )}
    </PagedList>
  </Card>
);

export function NodePage(): VNode {
  const { id = '' } = useRoute().params;
  const summary = useRead<NodeSummary>(path`/starling/summaries/nodes/${id}`);
  const seesMoves = useSeesMoves();
  const known = summary.data;
  return (
    <Page
      title={known?.Name ?? id}
      parent={{ title: 'Nodes', href: '/ui/nodes' }}
      state={known && <NodeState node={known} />}
      actions={known && <NodeActions node={known} />}
    >
      <Loaded query={summary}>
        {(node) => (
          <>
            <Problems problems={node.Problems} />
            {seesMoves && (node.State === 'draining' || node.State === 'drained') && <DrainProgress node={node} />}
            <div class="columns">
              <Details node={node} />
              <Resources node={node} />
            </div>
            <Tasks node={node} />
          </>
        )}
      </Loaded>
    </Page>
  );
}
