import type { VNode } from 'preact';
import { useLocation } from 'preact-iso/router';
import type { NodeSpec } from '../../../core/engine/node.ts';
import type { NodeSummary } from '../../../core/protocol/summaries/cluster.ts';
import { call, path } from '../../api/client.ts';
import { Action } from '../../components/action.tsx';
import { LabelFields, labelsIn } from '../../components/labels.tsx';
import { Drain } from './drain.tsx';

const update = ({ ID, Version, Spec }: NodeSummary, change: Partial<NodeSpec>): Promise<void> =>
  call('POST', path`/nodes/${ID}/update?version=${Version}`, { ...Spec, ...change });

function Remove({ node: { ID, Name, State } }: { node: NodeSummary }): VNode {
  const { route } = useLocation();
  async function remove(form: FormData): Promise<void> {
    await call('DELETE', path`/nodes/${ID}?force=${form.has('force')}`);
    route('/ui/nodes');
  }
  return (
    <Action needs="node.remove" label="Remove" title={`Remove node ${Name}?`} isDestructive submit={remove}>
      <p>This cannot be undone. Its tasks are replaced on other nodes, and the host has to join afresh to come back.</p>
      {State !== 'down' && (
        <label class="row">
          <input type="checkbox" name="force" required /> Remove it although it is not down
        </label>
      )}
    </Action>
  );
}

export function NodeActions({ node }: { node: NodeSummary }): VNode {
  const { Name, State, Spec } = node;
  return (
    <>
      {Spec.Availability !== 'active' && (
        <Action
          needs="node.update"
          label="Activate"
          title={`Activate ${Name}?`}
          submit={() => update(node, { Availability: 'active' })}
        >
          <p>It takes new tasks again. Those that have left come back only if you rebalance.</p>
        </Action>
      )}
      {Spec.Availability !== 'drain' && State !== 'draining' && <Drain node={node} />}
      <Action
        needs="node.update"
        label="Edit labels"
        title={`Edit the labels of ${Name}`}
        submit={async (form) => update(node, { Labels: labelsIn(form) })}
      >
        <p>To remove a label, clear its key. Tasks whose constraints the node no longer meets are stopped.</p>
        <LabelFields labels={Spec.Labels} />
      </Action>
      <Remove node={node} />
    </>
  );
}
