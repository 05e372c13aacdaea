import './nodes.css';
import type { VNode } from 'preact';
import type { Paged } from '../../../core/protocol/pages.ts';
import type { NodeRow, Resource } from '../../../core/protocol/summaries/cluster.ts';
import { formatBytes, formatCpus } from '../../../core/util/units.ts';
import { path } from '../../api/client.ts';
import { Page } from '../../components/page.tsx';
import { PagedList } from '../../components/paged-list.tsx';
import { type Column, Table } from '../../components/table.tsx';
import { AddNode } from './add-node.tsx';
import { NodeState } from './node-state.tsx';
import { Rebalance } from './rebalance.tsx';

function Share({ of: { Total, Reserved, Used }, format }: { of: Resource; format: (amount: number) => string }): VNode {
  const percent = (amount: number): string => `${Math.round((100 * amount) / (Total || 1))}%`;
  return (
    <label class="share">
      <span>
        {Used === undefined ? format(Total) : `${percent(Used)} of ${format(Total)}`}
        <span class="muted"> · {percent(Reserved)} reserved</span>
      </span>
      <progress value={Used ?? 0} max={Total || 1} />
    </label>
  );
}

const COLUMNS: Column<NodeRow>[] = [
  { title: 'Name', cell: ({ ID, Name }) => <a href={path`/ui/nodes/${ID}`}>{Name}</a> },
  { title: 'State', cell: (node) => <NodeState node={node} /> },
  { title: 'Role', cell: ({ Role }) => Role },
  { title: 'Tasks', cell: ({ Tasks }) => Tasks, isNumeric: true },
  { title: 'CPU used', cell: ({ NanoCPUs }) => <Share of={NanoCPUs} format={formatCpus} /> },
  { title: 'Memory used', cell: ({ MemoryBytes }) => <Share of={MemoryBytes} format={formatBytes} /> },
  { title: 'Agent', cell: ({ AgentVersion }) => AgentVersion ?? 'first release' },
];

export function Nodes(): VNode {
  const actions = (
    <>
      <Rebalance />
      <AddNode />
    </>
  );
  return (
    <Page title="Nodes" actions={actions}>
      <PagedList<Paged<NodeRow>> noun="nodes" address="/starling/summaries/nodes">
        {({ Rows }, isSearch) => (
          <Table
            label="Nodes"
            columns={COLUMNS}
            rows={Rows}
            keyOf={({ ID }) => ID}
            empty={
              isSearch ? 'No node has that in its name, address, role, state or labels.' : 'No node has joined yet.'
            }
          />
        )}
      </PagedList>
    </Page>
  );
}
