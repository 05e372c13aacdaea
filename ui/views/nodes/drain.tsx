import { TriangleAlert } from 'lucide-preact';
import type { VNode } from 'preact';
import type { DrainStatus, TaskMove } from '../../../core/protocol/moves.ts';
import type { NodeSummary } from '../../../core/protocol/summaries/cluster.ts';
import { counted } from '../../../core/util/units.ts';
import { call, path } from '../../api/client.ts';
import { POLL_MS, QUICK_POLL_MS, useRead } from '../../api/queries.ts';
import { Action } from '../../components/action.tsx';
import { Loaded } from '../../components/loaded.tsx';
import { Card } from '../../components/page.tsx';
import { Moves } from './moves.tsx';

const addressOf = ({ ID }: NodeSummary): string => path`/starling/nodes/${ID}/drain`;

const leavingData = (status: DrainStatus): TaskMove[] =>
  status.Moves.filter(({ LocalVolumes }) => LocalVolumes.length > 0);

function LocalData({ moves }: { moves: TaskMove[] }): VNode {
  return (
    <>
      <div class="notice warning">
        <TriangleAlert />
        <div>
          {moves.map(({ TaskID, Task, From, LocalVolumes }) => (
            <p key={TaskID}>
              {Task} keeps data on {From}, in {LocalVolumes.join(', ')}. Its replacement starts without it.
            </p>
          ))}
        </div>
      </div>
      <label class="row">
        <input type="checkbox" name="leave-data" required /> Leave that data behind
      </label>
    </>
  );
}

function Preview({ node }: { node: NodeSummary }): VNode {
  const preview = useRead<DrainStatus>(addressOf(node));
  return (
    <Loaded query={preview}>
      {(status) => (
        <>
          <p>
            The node has {counted(status.Moves.length, 'task')}. It takes no new ones, and each service's tasks leave at
            the pace of its updates.
          </p>
          {leavingData(status).length > 0 && <LocalData moves={leavingData(status)} />}
        </>
      )}
    </Loaded>
  );
}

export function Drain({ node }: { node: NodeSummary }): VNode {
  async function drain(form: FormData): Promise<void> {
    // The form can be sent before the warning has loaded.
    if (!form.has('leave-data') && leavingData(await call('GET', addressOf(node))).length > 0) {
      throw new Error('Tasks keep data on this node. Agree to leave it behind, or cancel.');
    }
    await call('POST', addressOf(node));
  }
  return (
    <Action needs="node.update" label="Drain" title={`Drain ${node.Name}?`} submit={drain}>
      <Preview node={node} />
    </Action>
  );
}

export function DrainProgress({ node }: { node: NodeSummary }): VNode {
  const progress = useRead<DrainStatus>(addressOf(node), (last) => (last?.State === 'empty' ? POLL_MS : QUICK_POLL_MS));
  return (
    <Card title="Drain">
      <Loaded query={progress}>
        {({ State, Moves: moves }) => (
          <>
            <p role="status">
              {State === 'empty' ? 'The node is empty.' : `${counted(moves.length, 'task')} still to leave.`}
            </p>
            {moves.length > 0 && <Moves moves={moves} />}
          </>
        )}
      </Loaded>
    </Card>
  );
}
