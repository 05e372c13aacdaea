import './map.css';
import type { VNode } from 'preact';
import type { Paged } from '../../../core/protocol/pages.ts';
import type { MapNode, MapTask, TaskPhase } from '../../../core/protocol/summaries/cluster.ts';
import { counted } from '../../../core/util/units.ts';
import { path } from '../../api/client.ts';
import type { Tone } from '../../components/badge.tsx';
import { Empty } from '../../components/loaded.tsx';
import { Page } from '../../components/page.tsx';
import { PagedList } from '../../components/paged-list.tsx';
import { NodeState } from '../nodes/node-state.tsx';

const TONES: Record<TaskPhase, Tone> = {
  running: 'good',
  starting: 'busy',
  stopping: 'idle',
  failed: 'bad',
  lost: 'warning',
};
/** A node with more tasks than this shows only their marks. */
const MOST_NAMED = 16;

const Mark = ({ phase, isOutdated = false }: { phase: TaskPhase; isOutdated?: boolean }): VNode => (
  <span class={`mark ${TONES[phase]}`} data-phase={phase} data-outdated={isOutdated} />
);

const Legend = (): VNode => (
  <ul class="legend row" aria-label="Legend">
    {(Object.keys(TONES) as TaskPhase[]).map((phase) => (
      <li key={phase}>
        <Mark phase={phase} /> {phase}
      </li>
    ))}
    <li>
      <Mark phase="running" isOutdated /> hollow: old version
    </li>
  </ul>
);

function Tile({ task: { ID, Name, Phase, Outdated }, isNamed }: { task: MapTask; isNamed: boolean }): VNode {
  const words = `${Name}, ${Phase}${Outdated ? ', old version' : ''}`;
  return (
    <li>
      <a class={TONES[Phase]} href={path`/ui/tasks/${ID}`} aria-label={words} title={words} data-outdated={Outdated}>
        <Mark phase={Phase} isOutdated={Outdated} />
        {isNamed && Name}
      </a>
    </li>
  );
}

const NodeCard = ({ node }: { node: MapNode }): VNode => (
  <section class="card">
    <div class="card-head">
      <h2>
        <a href={path`/ui/nodes/${node.ID}`}>{node.Name}</a>
      </h2>
      <NodeState node={node} />
    </div>
    <ul class="tiles">
      {node.Tasks.map((task) => (
        <Tile key={task.ID} task={task} isNamed={node.Tasks.length <= MOST_NAMED} />
      ))}
    </ul>
    <p class="muted">
      {counted(node.Tasks.length + node.Omitted, 'task')}
      {node.Omitted > 0 && `, of which ${node.Omitted} are not drawn`}
    </p>
  </section>
);

export const ClusterMap = (): VNode => (
  <Page title="Map">
    <PagedList<Paged<MapNode>> noun="nodes and services" address="/starling/summaries/map" filters={<Legend />}>
      {({ Rows }, isSearch) =>
        Rows.length === 0 ? (
          <Empty>{isSearch ? 'No node matches, or has a task of such a service.' : 'No node has joined yet.'}</Empty>
        ) : (
          <div class="map">
            {Rows.map((node) => (
              <NodeCard key={node.ID} node={node} />
            ))}
          </div>
        )
      }
    </PagedList>
  </Page>
);
