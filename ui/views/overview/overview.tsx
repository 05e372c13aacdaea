import './overview.css';
import { CircleCheck, CircleX } from 'lucide-preact';
import type { VNode } from 'preact';
import type { Diagnosis } from '../../../core/protocol/diagnosis.ts';
import type { Overview as Summary } from '../../../core/protocol/summaries/cluster.ts';
import { counted, formatBytes, formatCpus } from '../../../core/util/units.ts';
import { path } from '../../api/client.ts';
import { useRead } from '../../api/queries.ts';
import { useMay } from '../../api/session.ts';
import { Loaded } from '../../components/loaded.tsx';
import { Meter } from '../../components/meter.tsx';
import { Card, Facts, Page } from '../../components/page.tsx';
import { Problems } from '../../components/problems.tsx';
import { EventTable } from '../events/event-table.tsx';

/** This is the view that stays open all day, and each look reads every node and service. */
const OVERVIEW_POLL_MS = 10_000;

function Verdict({ summary: { Healthy, Failing, Nodes, Services } }: { summary: Summary }): VNode {
  const trouble = Failing > 0 ? `${counted(Failing, 'thing')} to put right` : 'The cluster cannot run tasks';
  return (
    <div class={`notice verdict ${Healthy ? 'good' : 'bad'}`}>
      {Healthy ? <CircleCheck /> : <CircleX />}
      <div>
        <h2 aria-live="polite">{Healthy ? 'Nothing is wrong' : trouble}</h2>
        <p>
          {Nodes.Ready} of {counted(Nodes.Total, 'node')} ready, with {counted(Services.RunningTasks, 'task')} running
          for {counted(Services.Total, 'service')}.
        </p>
      </div>
    </div>
  );
}

function Finding({ diagnosis: { Type, ID, Name, State, Problems: problems } }: { diagnosis: Diagnosis }): VNode {
  const heading = (
    <div class="row">
      <h3>
        <a href={Type === 'node' ? path`/ui/nodes/${ID}` : path`/ui/services/${Name}`}>{Name}</a>
      </h3>
      <span class="muted">
        {Type} · {State}
      </span>
    </div>
  );
  return <Problems heading={heading} problems={problems} />;
}

const Capacity = ({
  summary: {
    Capacity: { NanoCPUs, MemoryBytes },
  },
}: {
  summary: Summary;
}): VNode => (
  <Card title="Capacity" aside={<a href="/ui/map">Map</a>}>
    <Meter label="CPU reserved" value={NanoCPUs.Reserved} total={NanoCPUs.Total} format={formatCpus} />
    <Meter label="Memory reserved" value={MemoryBytes.Reserved} total={MemoryBytes.Total} format={formatBytes} />
  </Card>
);

function Fleet({ summary: { Nodes, Version, Agents } }: { summary: Summary }): VNode {
  const agents = Agents.map((each) => `${each.Version ?? 'first release'} on ${counted(each.Nodes, 'node')}`);
  return (
    <Card title="Nodes" aside={<a href="/ui/nodes">All nodes</a>}>
      <Facts
        facts={[
          ['Ready', Nodes.Ready],
          ['Down', Nodes.Down],
          ['Silent', Nodes.Unknown || undefined],
          ['Drained', Nodes.Drained || undefined],
          ['Paused', Nodes.Paused || undefined],
          ['Control plane', Version],
          ['Agents', agents.join(', ')],
        ]}
      />
    </Card>
  );
}

export function Overview(): VNode {
  const overview = useRead<Summary>('/starling/summaries/overview', OVERVIEW_POLL_MS);
  const may = useMay();
  return (
    <Page title="Overview">
      <Loaded query={overview}>
        {(summary) => (
          <>
            <Verdict summary={summary} />
            <Problems problems={summary.Problems} />
            {summary.Diagnoses.map((diagnosis) => (
              <Finding key={diagnosis.ID} diagnosis={diagnosis} />
            ))}
            {summary.Omitted > 0 && (
              <p class="muted">
                And {summary.Omitted} more. <code>starling status</code> lists them all.
              </p>
            )}
            <div class="columns">
              <Capacity summary={summary} />
              <Fleet summary={summary} />
            </div>
          </>
        )}
      </Loaded>
      {may('events.read') && (
        <Card title="Recent events" aside={<a href="/ui/events">All events</a>}>
          <EventTable limit={6} />
        </Card>
      )}
    </Page>
  );
}
