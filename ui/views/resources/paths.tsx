import type { VNode } from 'preact';
import type { Problem } from '../../../core/protocol/diagnosis.ts';
import type { CheckedPair, LastCheck, NetworkCheck } from '../../../core/protocol/network-check.ts';
import { call, path } from '../../api/client.ts';
import { useRead, useWrite } from '../../api/queries.ts';
import { Badge, type Tone } from '../../components/badge.tsx';
import { Empty, Failure, Loaded } from '../../components/loaded.tsx';
import { Card } from '../../components/page.tsx';
import { Problems } from '../../components/problems.tsx';
import { type Column, Table } from '../../components/table.tsx';
import { Ago } from '../../components/time.tsx';
import { SLOW_POLL_MS } from './parts.tsx';

/** One closed port fails many pairs alike. */
const FAULTS_EXPLAINED = 5;

const PATHS: Record<CheckedPair['Path'], [Tone, string]> = {
  direct: ['good', 'Direct'],
  relayed: ['good', 'Relayed'],
  none: ['bad', 'None'],
  unknown: ['idle', 'Unknown'],
};

const linkTo = ({ ID, Name }: CheckedPair['Nodes'][0]): VNode => <a href={path`/ui/nodes/${ID}`}>{Name}</a>;

const COLUMNS: Column<CheckedPair>[] = [
  {
    title: 'Nodes',
    cell: ({ Nodes: [a, b] }) => (
      <span>
        {linkTo(a)} <span class="muted">and</span> {linkTo(b)}
      </span>
    ),
  },
  { title: 'Path', cell: ({ Path }) => <Badge tone={PATHS[Path][0]}>{PATHS[Path][1]}</Badge> },
  { title: 'Relay', cell: ({ Relay }) => Relay && linkTo(Relay) },
  {
    title: 'Round trip',
    isNumeric: true,
    cell: ({ RoundTripMs }) => (RoundTripMs === undefined ? undefined : `${RoundTripMs.toFixed(2)} ms`),
  },
  { title: 'MTU', isNumeric: true, cell: ({ MTU, Fault }) => (MTU && Fault ? <Badge tone="bad">{MTU}</Badge> : MTU) },
];

function Findings({ check: { Pairs, Unchecked } }: { check: NetworkCheck }): VNode {
  const problems = Pairs.flatMap(({ Fault }): Problem[] =>
    Fault ? [{ Kind: 'broken-path', Severity: 'error', ...Fault }] : [],
  );
  return (
    <>
      <Problems problems={problems.slice(0, FAULTS_EXPLAINED)} />
      {Unchecked.map((node) => (
        <p key={node.ID} class="muted">
          {linkTo(node)} was not checked. {node.Reason}
        </p>
      ))}
      {Pairs.length > 0 && (
        <Table
          label="Paths"
          columns={COLUMNS}
          rows={Pairs}
          keyOf={({ Nodes }) => Nodes.map(({ ID }) => ID).join()}
          empty=""
        />
      )}
    </>
  );
}

/** The network's last check. Looking starts none. */
export function Paths({ networkId }: { networkId: string }): VNode {
  const address = path`/starling/networks/${networkId}/check`;
  const last = useRead<LastCheck>(address, SLOW_POLL_MS);
  const checking = useWrite(() => call<NetworkCheck>('POST', address));
  // A disabled button would lose the keyboard's focus.
  const button = (
    <button
      type="button"
      aria-disabled={checking.isPending}
      onClick={() => checking.isPending || checking.mutate(null)}
    >
      {checking.isPending ? 'Checking…' : 'Check now'}
    </button>
  );
  return (
    <Card title="Paths between nodes" aside={button}>
      {checking.error && <Failure error={checking.error} />}
      <Loaded query={last}>
        {({ Check }) => (
          <>
            <p>
              <span role="status">{Check?.Summary}</span>{' '}
              {Check && (
                <span class="muted">
                  Checked <Ago at={Check.CheckedAt} />.
                </span>
              )}
            </p>
            {Check ? (
              <Findings check={Check} />
            ) : (
              <Empty>Not checked lately. A check has the nodes probe each other, and takes a few seconds.</Empty>
            )}
          </>
        )}
      </Loaded>
    </Card>
  );
}
