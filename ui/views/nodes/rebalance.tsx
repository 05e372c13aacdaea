import { useQuery } from '@tanstack/preact-query';
import type { VNode } from 'preact';
import type { RebalanceStatus } from '../../../core/protocol/moves.ts';
import { counted } from '../../../core/util/units.ts';
import { call } from '../../api/client.ts';
import { queryClient, useRead } from '../../api/queries.ts';
import { Action } from '../../components/action.tsx';
import { Loaded } from '../../components/loaded.tsx';
import { Moves, useSeesMoves } from './moves.tsx';

const REBALANCE = '/starling/rebalance';
const PLAN_KEY = ['dry run'];
const SKIPS_SHOWN = 10;

const rebalance = (DryRun: boolean): Promise<RebalanceStatus> => call('POST', REBALANCE, { DryRun });

const Plan = ({ plan: { Moves: moves, Skipped, Partial } }: { plan: RebalanceStatus }): VNode => (
  <>
    <p>{moves.length === 0 ? 'No task would move.' : `This would move ${counted(moves.length, 'task')}.`}</p>
    <Moves moves={moves} />
    {Partial && <p>That is as many as one plan holds. Rebalance again afterwards.</p>}
    {Skipped.length > 0 && (
      <details>
        <summary>{counted(Skipped.length, 'service')} left alone</summary>
        {Skipped.slice(0, SKIPS_SHOWN).map(({ Service, Reason }) => (
          <p key={Service}>
            {Service}: <span class="muted">{Reason}</span>
          </p>
        ))}
        {Skipped.length > SKIPS_SHOWN && (
          <p>
            <code>starling rebalance --dry-run</code> lists the rest.
          </p>
        )}
      </details>
    )}
  </>
);

/** A plan reads much of the cluster, so it is made once each time that the dialog opens. */
function DryRun(): VNode {
  const plan = useQuery({ queryKey: PLAN_KEY, queryFn: () => rebalance(true), gcTime: 0, staleTime: 'static' });
  return <Loaded query={plan}>{(reply) => <Plan plan={reply} />}</Loaded>;
}

async function start(): Promise<RebalanceStatus> {
  if (!queryClient.getQueryData(PLAN_KEY)) throw new Error('There is no plan to agree to yet.');
  return rebalance(false);
}

function Progress(): VNode {
  const status = useRead<RebalanceStatus>(REBALANCE);
  return (
    <Loaded query={status}>
      {({ Moves: moves }) => (
        <>
          <p role="status">
            {moves.length === 0 ? 'No move is left.' : `${counted(moves.length, 'move')} left. You can close this.`}
          </p>
          <Moves moves={moves} />
        </>
      )}
    </Loaded>
  );
}

export function Rebalance(): VNode | null {
  if (!useSeesMoves()) return null;
  return (
    <Action
      needs="service.update"
      label="Rebalance"
      title="Even out the tasks of every service?"
      submit={start}
      result={() => <Progress />}
    >
      <DryRun />
    </Action>
  );
}
